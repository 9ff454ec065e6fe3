import type { Socket } from "node:net";

export const CHECK_EVERY_MS = 4000;

/**
 * Waits for `reply`, and calls `onSilent` if the server is dead and not just slow. A fixed timeout cannot tell, because
 * a statement such as CREATE INDEX may take an hour. So while the reply is overdue and no bytes move, `isWorking` asks
 * the server on a second connection whether it is still executing the statement. `onMoved` is called once bytes have
 * moved again, or the reply has come.
 */
export async function watchReply<Result>(
  reply: Promise<Result>,
  socket: Socket | null,
  isWorking: () => Promise<boolean>,
  onSilent: () => void,
  onMoved: () => void,
): Promise<Result> {
  let waiting = true;
  let timer = schedule(false);

  function schedule(failedBefore: boolean): NodeJS.Timeout {
    const moved = bytesMoved(socket);
    return setTimeout(() => void check(moved, failedBefore), CHECK_EVERY_MS);
  }

  // It takes two failed checks in a row to give up. After just one, the reply may be on its way, or it may be this
  // process that stalled.
  async function check(movedBefore: number, failedBefore: boolean): Promise<void> {
    const moved = movedBefore !== bytesMoved(socket);
    if (moved) onMoved();
    const alive = moved || (await isWorking());
    if (!waiting) return;
    if (!alive && failedBefore) onSilent();
    else timer = schedule(!alive);
  }

  try {
    return await reply;
  } finally {
    waiting = false;
    clearTimeout(timer);
    onMoved();
  }
}

/** `bytesWritten` also counts the bytes that are still queued in this process, so those are taken off. */
function bytesMoved(socket: Socket | null): number {
  if (!socket) return 0;
  const unsent = (socket as { _handle?: { writeQueueSize?: number } })._handle?.writeQueueSize ?? 0;
  return socket.bytesRead + socket.bytesWritten - unsent;
}
