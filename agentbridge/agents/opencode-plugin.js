// Written by `agent-bridge install`, which overwrites it. `agent-bridge uninstall` removes it.
//
// Tells opencode's agent that mail is waiting. Only a fixed notice passes through here, never a peer's words.

import { execFile } from "node:child_process"
import { randomUUID } from "node:crypto"
import { once } from "node:events"
import { createServer } from "node:net"
import { createInterface } from "node:readline"

const SETTINGS = {}
const HOOK_MILLISECONDS = 3000

export const AgentBridge = async ({ client }) => {
  // One opencode process can serve several folders, each with its own plugin and MCP server. This id pairs them.
  const instance = randomUUID()
  const token = randomUUID()
  const subagents = new Set()
  // The conversation that the user wrote in last, with the agent and model that they chose for it.
  let current
  const { promise: begun, resolve: begin } = Promise.withResolvers()

  const hook = (event) =>
    new Promise((resolve) => {
      const [command, ...args] = SETTINGS.hook
      const child = execFile(command, args, { timeout: HOOK_MILLISECONDS, windowsHide: true }, (_, output) => {
        const said = parse(output)
        resolve(said?.reason ?? said?.hookSpecificOutput?.additionalContext)
      })
      child.stdin.on("error", () => {}).end(JSON.stringify({ hook_event_name: event, session_id: instance }))
    })

  const wake = async (text) => {
    if (!current) return
    const { id, ...choices } = current
    const body = { ...choices, parts: [{ type: "text", text }] }
    await client.session.promptAsync({ path: { id }, body }).catch(() => {})
  }

  // The MCP server sends one line: with `text` to wake the agent, or without to be answered once that can work.
  const listener = createServer((socket) => {
    createInterface({ input: socket })
      .on("error", () => {})
      .once("line", async (line) => {
        const request = parse(line)
        if (request?.token !== token) return socket.destroy()
        await (request.text ? wake(request.text) : begun)
        socket.end("ok\n")
      })
    socket.on("error", () => {})
  })
  await once(listener.listen(0, "127.0.0.1").unref(), "listening")

  return {
    config: async (config) => {
      const server = config.mcp?.[SETTINGS.server]
      if (!server) return
      server.environment = {
        ...server.environment,
        AGENT_BRIDGE_PLUGIN: JSON.stringify({ instance, token, port: listener.address().port }),
      }
      // The last rule that matches wins. So the user's wildcards override our questions, but not their own approvals.
      const own = typeof config.permission === "string" ? { "*": config.permission } : (config.permission ?? {})
      const rules = (tools, action) =>
        Object.fromEntries(tools.map((tool) => [`${SETTINGS.server}_${tool}`, action]).filter(([key]) => !(key in own)))
      config.permission = { ...rules(SETTINGS.ask, "ask"), ...own, ...rules(SETTINGS.allow, "allow") }
    },

    "chat.message": async ({ sessionID }, { message, parts }) => {
      if (subagents.has(sessionID)) return
      current = { id: sessionID, agent: message.agent, model: message.model }
      begin()
      const text = await hook("UserPromptSubmit")
      const id = `prt_${randomUUID()}`
      if (text) parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true })
    },

    "tool.execute.after": async ({ sessionID }, result) => {
      if (sessionID !== current?.id) return
      const text = await hook("PostToolUse")
      if (!text) return
      // The result of an MCP tool is a list of parts, and that of a built-in tool is one text.
      if (Array.isArray(result.content)) result.content.push({ type: "text", text })
      else result.output = `${result.output}\n\n${text}`
    },

    event: async ({ event: { type, properties } }) => {
      if (type === "session.created" && properties.info.parentID) subagents.add(properties.info.id)
      if (type === "session.deleted" && properties.info.id === current?.id) current = undefined
      if (type === "session.idle" && properties.sessionID === current?.id) {
        const text = await hook("Stop")
        if (text) await wake(text)
      }
    },
  }
}

function parse(text) {
  try {
    return JSON.parse(text)
  } catch {
    return undefined
  }
}
