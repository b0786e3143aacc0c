// "Finish": the usual training run, its progress, and the command that uses its model.

import { $, onClick, say } from "../dom.js";
import { act } from "./actions.js";
import { get, put } from "./api.js";
import { allSaved } from "./saving.js";
import { state, update, watch } from "./state.js";

async function finish() {
  await allSaved();
  await put("/finish");
  update({ status: await get("/status") });
  $("final-run").showModal();
}

function showRun() {
  const run = state.status.final_run;
  if (!run) return;
  const hasJustEnded = !run.task && $("finish").textContent !== "Finish";
  $("finish").textContent = run.task ? "Training…" : "Finish";
  $("run-title").textContent = run.task ?? (run.error ? "No model was trained" : "Your model is ready");
  $("run-progress").hidden = !run.task;
  if (run.total) Object.assign($("run-progress"), { max: run.total, value: run.done });
  say("run-notes", run.error ?? run.warnings?.join("\n"));
  say("run-report", run.report);
  $("run-use").hidden = !run.command;
  $("run-command").textContent = run.command ?? "";
  if (hasJustEnded && !document.querySelector("dialog[open]")) $("final-run").showModal();
}

onClick("finish", () => act(finish));
onClick("copy", () => navigator.clipboard.writeText($("run-command").textContent));
watch(["status"], showRun);
