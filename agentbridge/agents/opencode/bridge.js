// Written by `agent-bridge install`, which overwrites it. `agent-bridge uninstall` removes it.
//
// What the plugins for opencode 1 and 2 share. Only a fixed notice passes through here, never a peer's words.

import { execFile } from "node:child_process"
import { randomUUID } from "node:crypto"
import { once } from "node:events"
import { readFileSync } from "node:fs"
import { createServer } from "node:net"
import { createInterface } from "node:readline"

const HOOK_MILLISECONDS = 5000

export const settings = JSON.parse(readFileSync(new URL("settings.json", import.meta.url), "utf8"))
export const TOOL_PREFIX = `${settings.name}_`

// The plugin's end of one MCP server. `wake(text)` starts a turn, and `isSubagent(id)` tells of a conversation.
export async function openBridge({ wake, isSubagent }) {
  // One opencode process can serve several folders, each with its own plugin and MCP server. This id pairs them.
  const instance = randomUUID()
  const token = randomUUID()
  const watchers = new Set()
  let reach = "open"
  let lastHook = Promise.resolve()

  // The MCP server sends one line. If that asks nothing, it is told the reach, now and whenever that changes.
  const answer = async (socket, request) => {
    if (request?.token !== token) socket.destroy()
    else if (request.text) socket.end((await wake(request.text)) ? "ok\n" : "no\n")
    else if (request.subagent) socket.end((await isSubagent(request.subagent)) ? "ok\n" : "no\n")
    else {
      watchers.add(socket.on("close", () => watchers.delete(socket)))
      socket.write(`${reach}\n`)
    }
  }
  const listener = createServer((socket) => {
    createInterface({ input: socket.unref().on("error", () => {}) })
      .on("error", () => {})
      .once("line", (line) => answer(socket, parse(line)).catch(() => socket.destroy()))
  })
  await once(listener.listen(0, "127.0.0.1").unref(), "listening")

  const runHook = (event) =>
    new Promise((resolve) => {
      const [command, ...args] = settings.hook
      const child = execFile(command, args, { timeout: HOOK_MILLISECONDS, windowsHide: true }, (_, output) => {
        const said = parse(output)
        resolve(said?.reason ?? said?.hookSpecificOutput?.additionalContext)
      })
      child.stdin.on("error", () => {}).end(JSON.stringify({ hook_event_name: event, session_id: instance }))
    })

  return {
    // The plugin registers the server itself, so that the tools are never there without its questions.
    server: (own) => ({
      ...own,
      type: "local",
      command: settings.server,
      environment: {
        ...own?.environment,
        AGENT_BRIDGE_PLUGIN: JSON.stringify({ instance, token, port: listener.address().port }),
      },
    }),
    // Gives the notice, if there is new mail. Hooks run in turn, so that the broker hears of events in their order.
    hook: (event) => (lastHook = lastHook.then(() => runHook(event)).catch(() => {})),
    setReach: (next) => {
      if (next !== reach) for (const socket of watchers) socket.write(`${next}\n`)
      reach = next
    },
    close: () => listener.close(),
  }
}

function parse(text) {
  try {
    return JSON.parse(text)
  } catch {
    return undefined
  }
}
