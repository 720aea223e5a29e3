// Written by `agent-bridge install`, which overwrites it. `agent-bridge uninstall` removes it.
//
// Runs in each terminal of opencode 2, and tells the plugin in the background service what is open there.

import terminals from "./rpc.js"

const LOOK_MILLISECONDS = 200
// Sooner than anything on the way would give up on a call.
const RENEW_MILLISECONDS = 60_000

function setup(context) {
  const calls = new Map()

  // The conversations on the screen or in a tab, by folder.
  const shown = () => {
    const folders = new Map([[(context.location ?? context.data.location.default()).directory, []]])
    const ids = [context.ui.router.current(), ...context.ui.tabs.list()].map((each) => each.sessionID)
    for (const id of new Set(ids.filter(Boolean))) {
      const directory = context.data.session.get(id)?.location.directory
      if (directory) folders.set(directory, [...(folders.get(directory) ?? []), id])
    }
    return folders
  }

  const look = () => {
    const period = Math.floor(Date.now() / RENEW_MILLISECONDS)
    const wanted = new Map([...shown()].map((entry) => [JSON.stringify([period, entry]), entry]))
    const missing = [...wanted].filter(([key]) => !calls.has(key))
    for (const [key, [directory, conversations]] of missing) {
      const call = new AbortController()
      calls.set(key, call)
      context.client
        .rpc(terminals)
        .watch({ conversations }, { location: { directory }, signal: call.signal })
        .catch(() => {})
        .finally(() => calls.delete(key))
    }
    // An old call ends one look after its successor began, so that the session does not flicker.
    if (!missing.length) for (const [key, call] of calls) if (!wanted.has(key)) call.abort()
  }

  const timer = setInterval(look, LOOK_MILLISECONDS)
  return () => {
    clearInterval(timer)
    for (const call of calls.values()) call.abort()
  }
}

export default { id: "txagentbridge", setup }
