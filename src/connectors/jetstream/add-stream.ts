import { DiscardPolicy, JetStreamApiError, type JetStreamManager, type StreamInfo } from "@nats-io/jetstream";
import { isOutOfSpace } from "./errors.ts";

const [CREATION_FAILED, MAX_BYTES_REQUIRED] = [10049, 10113];
const TRIES = 3;
const [SMALLEST_BYTES, LARGEST_BYTES] = [16 * 2 ** 20, 2 * 2 ** 30];
/** The server reserves a stream's `max_bytes` at once, so one stream takes only this share of the account's storage. */
const SHARE_OF_ACCOUNT = 1 / 8;

type NewStream = Parameters<JetStreamManager["streams"]["add"]>[0];

/** Makes a stream with no limit on its size, unless the account demands one, as hosted accounts do. */
export async function addStream(api: JetStreamManager, config: NewStream): Promise<StreamInfo> {
  try {
    return await add(api, config);
  } catch (error) {
    if (!(error instanceof JetStreamApiError) || error.code !== MAX_BYTES_REQUIRED) throw error;
  }
  for (let bytes = await firstSize(api, config.num_replicas ?? 1); ; bytes = Math.floor(bytes / 2)) {
    try {
      // A full stream must refuse new messages. By default it would drop old ones, read or not.
      return await add(api, { ...config, max_bytes: bytes, discard: DiscardPolicy.New });
    } catch (error) {
      if (!isOutOfSpace(error) || bytes < 2 * SMALLEST_BYTES) throw error;
    }
  }
}

/** The server removes an account's folder with its last stream, even while it makes the next stream in that folder. */
async function add(api: JetStreamManager, config: NewStream): Promise<StreamInfo> {
  for (let tries = 1; ; tries++) {
    try {
      return await api.streams.add(config);
    } catch (error) {
      if (!(error instanceof JetStreamApiError) || error.code !== CREATION_FAILED || tries === TRIES) throw error;
    }
  }
}

async function firstSize(api: JetStreamManager, replicas: number): Promise<number> {
  const account = await api.getAccountInfo();
  const { max_storage, storage_max_stream_bytes } = (account.tiers?.[`R${replicas}`] ?? account).limits;
  const share = max_storage > 0 ? Math.max(Math.floor(max_storage * SHARE_OF_ACCOUNT), SMALLEST_BYTES) : Infinity;
  return Math.min(LARGEST_BYTES, share, storage_max_stream_bytes > 0 ? storage_max_stream_bytes : Infinity);
}
