import { useEffect, useErrorBoundary, useLayoutEffect, useState } from "preact/hooks";
import { type Schemas, setToken, snapshot, token, TOKEN_NEEDED } from "./api";
import { CapturesView } from "./captures/captures";
import { FleetView } from "./fleet/fleet";
import { NodesView } from "./fleet/nodes";
import { moment } from "./format";
import { JobFrame } from "./job/frame";
import { Empty } from "./parts/states";
import { SignIn } from "./parts/sign_in";
import { href, type Route, useRoute } from "./route";
import { Dark, useThemeChoice } from "./theme";

const SECTIONS = { "": "Jobs", nodes: "Nodes", captures: "Captures" };

/** A report has one job and one selection, whatever the address says. */
function withinReport(route: Route): Route {
  const report = snapshot()?.replies[0].body as Schemas["Report"] | undefined;
  if (!report) return route;
  const fixed = { job: report.job, capture: report.capture ?? undefined };
  return { view: route.view === "flame" ? "flame" : "job", query: { ...route.query, ...fixed } };
}

function View({ view, query }: Route) {
  const [error] = useErrorBoundary() as [Error | undefined, unknown];
  if (error)
    return (
      <Empty title="This view failed">
        {error.message}. Reload the page, or <a href="#/">go to the jobs</a>.
      </Empty>
    );
  if (query.job) return <JobFrame key={query.job} view={view} query={query} />;
  if (view === "") return <FleetView query={query} />;
  if (view === "nodes") return <NodesView query={query} />;
  if (view === "captures") return <CapturesView query={query} />;
  return (
    <Empty title="There is no such page">
      Check the address, or <a href="#/">go to the jobs</a>.
    </Empty>
  );
}

function focusSearch(event: KeyboardEvent) {
  const field = document.querySelector<HTMLElement>("input[type=search]");
  if (event.key !== "/" || !field || (event.target as Element).matches("input, select")) return;
  event.preventDefault();
  field.focus();
}

export function App() {
  const route = withinReport(useRoute());
  const [dark, toggleTheme] = useThemeChoice();
  const [locked, setLocked] = useState(false);
  const { job } = route.query;
  const file = snapshot();

  useLayoutEffect(() => {
    addEventListener(TOKEN_NEEDED, () => setLocked(true));
    addEventListener("keydown", focusSearch);
  }, []);
  useEffect(() => {
    document.title = `${job ?? (route.view || "jobs")} · lockstep`;
    scrollTo(0, 0);
  }, [job, route.view]);
  const signOut = () => {
    setToken(null);
    location.reload();
  };

  return (
    <Dark.Provider value={dark}>
      <header class="top">
        <a class="brand" href="#/">
          <svg viewBox="0 0 16 16" aria-hidden="true">
            <path d="M1 2h9v3H1zM1 11h9v3H1z" />
            <path d="M1 6.500h14v3H1z" />
          </svg>
          lockstep
        </a>
        {file ? (
          <span class="muted">Report made on {moment(file.made_ns)}</span>
        ) : (
          <nav aria-label="Fleet">
            {Object.entries(SECTIONS).map(([view, title]) => (
              <a href={href(view)} aria-current={view === (job ? "" : route.view) && "page"}>
                {title}
              </a>
            ))}
          </nav>
        )}
        <span class="grow" />
        {token() && !locked && (
          <button class="plain" onClick={signOut}>
            Sign out
          </button>
        )}
        <button class="plain" onClick={toggleTheme}>
          {dark ? "Light theme" : "Dark theme"}
        </button>
      </header>
      <main>
        {locked ? (
          <SignIn done={() => setLocked(false)} />
        ) : (
          <View key={job ?? route.view} {...route} />
        )}
      </main>
    </Dark.Provider>
  );
}
