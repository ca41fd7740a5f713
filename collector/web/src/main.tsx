import { render } from "preact";
import "uplot/dist/uPlot.min.css";
import { App } from "./app";
import "./style.css";

// In a report the script comes before the data.
addEventListener("DOMContentLoaded", () => render(<App />, document.getElementById("app")!));
