// Written by `agent-bridge install`, which overwrites it. `agent-bridge uninstall` removes it.
//
// The plugin for opencode 1. Version 2 loads this file too, and finds nothing to do in it.

import { randomUUID } from "node:crypto"
import { join } from "node:path"
import { openBridge, settings, TOOL_PREFIX } from "./txagentbridge/bridge.js"

async function server({ client }) {
  const subagents = new Set()
  // The conversation that the user wrote in last, with the agent and model that they chose for it.
  let current

  const wake = async (text) => {
    if (!current) return false
    const { id, ...choices } = current
    await client.session.promptAsync({ path: { id }, body: { ...choices, parts: [{ type: "text", text }] } })
    return true
  }
  const bridge = await openBridge({ wake, isSubagent: (id) => subagents.has(id) })

  return {
    config: async (config) => {
      // The last rule that matches wins. So the user's wildcards override our questions, but not our approvals.
      const own = byPattern(config.permission)
      const approvals = settings.approved.map((tool) => TOOL_PREFIX + tool).filter((key) => !(key in own))
      config.permission = {
        [`${TOOL_PREFIX}*`]: "ask",
        ...own,
        ...Object.fromEntries(approvals.map((key) => [key, "allow"])),
      }
      if (settings.inbox) {
        const inbox = { [join(settings.inbox, "*")]: "allow" }
        config.permission.external_directory = { ...byPattern(own.external_directory), ...inbox }
      }
      config.mcp = { ...config.mcp, [settings.name]: bridge.server(config.mcp?.[settings.name]) }
    },

    "chat.message": async ({ sessionID }, { message, parts }) => {
      if (subagents.has(sessionID)) return
      current = { id: sessionID, agent: message.agent, model: message.model }
      bridge.setReach("wakeable")
      const text = await bridge.hook("UserPromptSubmit")
      const id = `prt_${randomUUID()}`
      if (text) parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true })
    },

    "tool.execute.before": async ({ tool, sessionID }, { args }) => {
      if (tool.startsWith(TOOL_PREFIX) && subagents.has(sessionID)) args._subagent = true
    },

    "tool.execute.after": async ({ sessionID }, result) => {
      if (sessionID !== current?.id) return
      const text = await bridge.hook("PostToolUse")
      if (!text) return
      // The result of an MCP tool is a list of parts, and that of a built-in tool is one text.
      if (Array.isArray(result.content)) result.content.push({ type: "text", text })
      else result.output = `${result.output}\n\n${text}`
    },

    event: async ({ event: { type, properties } }) => {
      if (type === "permission.asked") await bridge.hook("PermissionRequest")
      if (type === "permission.replied") await bridge.hook("PermissionReply")
      if (type === "session.created" && properties.info.parentID) subagents.add(properties.info.id)
      if (type === "session.deleted" && properties.info.id === current?.id) {
        current = undefined
        bridge.setReach("open")
      }
      if (type === "session.idle" && properties.sessionID === current?.id) {
        const text = await bridge.hook("Stop")
        if (text) await wake(text).catch(() => {})
      }
    },
  }
}

function byPattern(rules) {
  return typeof rules === "string" ? { "*": rules } : (rules ?? {})
}

export default { id: "txagentbridge-for-version-1", server, setup() {} }
