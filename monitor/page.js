// The server draws the page. This swaps in a new copy every two seconds, except while text is selected.
async function refresh() {
  try {
    if (!document.hidden) {
      const reply = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
      const main = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("main#monitor");
      if (!reply.ok || !main) throw new Error("not the monitor's page");
      if (getSelection().isCollapsed) document.querySelector("main").replaceWith(main);
      document.getElementById("lost").hidden = true;
    }
  } catch {
    document.getElementById("lost").hidden = false;
  }
  setTimeout(refresh, 2000);
}
setTimeout(refresh, 2000);
