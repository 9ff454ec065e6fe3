import { render, type VNode } from "preact";
import { useEffect } from "preact/hooks";
import { LeftBehind } from "./definition/deletion.tsx";
import { NewPipeline } from "./definition/editor.tsx";
import { Overview } from "./pages/overview.tsx";
import { PipelinePage } from "./pages/pipeline.tsx";
import { TokenPage } from "./pages/token.tsx";
import { Badge } from "./parts/badges.tsx";
import { formatTime } from "./parts/format.ts";
import { Empty, Loading } from "./parts/notices.tsx";
import { follow } from "./state/address.ts";
import { connect, setToken } from "./state/connection.ts";
import { store, useDashboard } from "./state/store.ts";
import { mayLeave } from "./state/unsaved.ts";

function App(): VNode {
  const { connection, latest, token, path } = useDashboard();
  useEffect(() => void (document.title = [path.split("/")[2], "SyncFlow"].filter(Boolean).join(" · ")), [path]);
  return (
    <>
      <header class="top">
        <a href="/" class="brand">
          <img src="/assets/icon.svg" alt="" width="24" height="24" />
          SyncFlow
        </a>
        <span class="quiet node">{latest && `node ${latest.node}`}</span>
        <a href="/openapi.json" target="_blank">
          API
        </a>
        {token && latest && <button onClick={() => mayLeave() && setToken(null)}>Forget token</button>}
        <Badge word={connection === "lost" ? "disconnected" : connection} />
      </header>
      {connection === "lost" && (
        <p class="banner" role="alert">
          SyncFlow does not answer. Trying again.{latest && ` Nothing below is newer than ${formatTime(latest.at)}.`}
        </p>
      )}
      {connection === "live" && !latest?.control && (
        <p class="banner" role="alert">
          The control database does not answer. Running pipelines continue, but commands are refused.
        </p>
      )}
      <main class={connection}>
        <LeftBehind />
        <Page />
      </main>
    </>
  );
}

function Page(): VNode {
  const { connection, latest, path, samples, token } = useDashboard();
  if (connection === "locked") return <TokenPage refused={token !== null} />;
  if (!latest) return connection === "lost" ? <Empty title="Waiting for SyncFlow" /> : <Loading />;
  const [, section, id, tab = ""] = path.split("/");
  if (section === "new") return <NewPipeline />;
  if (section !== "pipelines") return <Overview />;
  const status = latest.items.find(({ pipelineId }) => pipelineId === id);
  if (!status)
    return (
      <Empty title="There is no such pipeline">
        <a href="/">See all pipelines</a>
      </Empty>
    );
  const demo = latest.demo?.pipelineId === id ? latest.demo : null;
  const own = samples.get(status.instance) ?? [];
  return <PipelinePage key={status.instance} status={status} samples={own} tab={tab} demo={demo} />;
}

// Follow links without loading a new page, so that the event stream and the charts' samples survive.
addEventListener("click", (event) => {
  const link = (event.target as Element).closest("a");
  if (!link || link.target || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  if (link.pathname === location.pathname || mayLeave()) follow(link);
});
addEventListener("popstate", () => {
  const { path, search } = store.getSnapshot().context;
  if (path === location.pathname || mayLeave()) store.trigger.navigated();
  else history.pushState(null, "", path + search);
});
document.addEventListener("visibilitychange", () => {
  if (!document.hidden) store.trigger.shownAgain();
  connect();
});
// The address that the service prints may carry a generated token, which must not stay in the address bar.
const carried = new URLSearchParams(location.hash.slice(1)).get("token");
if (carried) {
  history.replaceState(null, "", location.pathname + location.search);
  setToken(carried);
} else connect();
render(<App />, document.getElementById("app")!);
