// Lets a page whose token is out of date find the new one, after the server has restarted. The
// token comes from another tab with the same host and port, or from an earlier page in this tab.
"use strict";

const parameter = (name) => new URL(location).searchParams.get(name);
const tabs = new BroadcastChannel("token");

function signed(address, token = parameter("token")) {
  const url = new URL(address, location);
  url.searchParams.set("token", token);
  return url;
}

const isValid = (token) => fetch(signed("/static/mark.svg", token)).then(({ ok }) => ok, () => false);

async function adopt(token) {
  if (!(await isValid(token))) return false;
  sessionStorage.setItem("token", token);
  history.replaceState(null, "", signed(location, token));
  if (document.getElementById("refused")) location.reload();
  else dispatchEvent(new Event("token"));
  return true;
}

tabs.onmessage = async ({ data: token }) => {
  const own = parameter("token");
  if (token !== own && !(await adopt(token)) && (await isValid(own))) tabs.postMessage(own);
};

addEventListener("pageshow", async ({ persisted }) => {
  const [own, kept] = [parameter("token"), sessionStorage.getItem("token")];
  if (!persisted && !document.getElementById("refused")) sessionStorage.setItem("token", own);
  else if (kept && kept !== own && (await adopt(kept))) return;
  tabs.postMessage(own);
});
