// Errors stay until the user does something else. Notices also go by themselves.

import { say } from "../dom.js";

const NOTICE_MILLISECONDS = 8000;

let noticeTimer = null;

export function showError(error) {
  say("error", error?.message);
}

export function showNotice(text) {
  say("notice", text);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => say("notice", null), NOTICE_MILLISECONDS);
}
