/** Filled in by the build, from the machine in actors/. */
declare const CHART_LAYOUT: import("./statechart/layout.ts").Box;
