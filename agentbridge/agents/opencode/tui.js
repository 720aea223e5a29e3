// Written by `agent-bridge install`, which overwrites it. `agent-bridge uninstall` removes it.
//
// Runs in each terminal of opencode 2, and tells the plugin in the background service what is on the screen.

import terminals from "./rpc.js"

const LOOK_MILLISECONDS = 200
// Sooner than anything on the way would give up on a call.
const RENEW_MILLISECONDS = 60_000

function setup({ client, data, location, ui }) {
  const calls = new Map()

  const look = () => {
    const { sessionID } = ui.router.current()
    const conversation = sessionID ? data.session.root(sessionID) : ""
    const { directory } = data.session.get(conversation)?.location ?? location ?? data.location.default()
    const key = JSON.stringify([conversation, directory, Math.floor(Date.now() / RENEW_MILLISECONDS)])
    if (calls.has(key)) {
      // An old call ends one look after its successor began, so that the session does not flicker.
      for (const [other, call] of calls) if (other !== key) call.abort()
      return
    }
    const call = new AbortController()
    calls.set(key, call)
    client
      .rpc(terminals)
      .watch({ conversation }, { location: { directory }, signal: call.signal })
      .catch(() => {})
      .finally(() => calls.delete(key))
  }

  const timer = setInterval(look, LOOK_MILLISECONDS)
  return () => {
    clearInterval(timer)
    for (const call of calls.values()) call.abort()
  }
}

export default { id: "txagentbridge", setup }
