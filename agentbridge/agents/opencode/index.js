// Written by `agent-bridge install`, which overwrites it. `agent-bridge uninstall` removes it.
//
// The plugin for opencode 2. It runs in the background service, once for each folder, and outlives the terminals.
// So the session is online only while a terminal is open or a turn runs, and only what a terminal shows is woken.

import { once } from "node:events"
import { resolve, sep } from "node:path"
import { openBridge, settings, TOOL_PREFIX } from "./bridge.js"
import terminals from "./rpc.js"

async function setup(context) {
  // What each terminal shows; the conversations that the user has written in, oldest first; those at work.
  const views = new Set()
  const prompted = new Set()
  const running = new Set()

  const isShown = (id) => [...views].some((view) => view.conversation === id)
  const current = () => [...prompted].findLast((id) => isShown(id) || running.has(id))
  const isSubagent = async (sessionID) => Boolean((await context.session.get({ sessionID })).parentID)
  const wake = async (text) => {
    const sessionID = current()
    if (!isShown(sessionID)) return false
    await context.session.prompt({ sessionID, text })
    return true
  }
  const bridge = await openBridge({ wake, isSubagent })
  const update = () => bridge.setReach(isShown(current()) ? "wakeable" : views.size || running.size ? "open" : "closed")
  const questions = await askUnlessApproved(context)

  await context.rpc.register(terminals, {
    watch: async (view, { signal }) => {
      views.add(view)
      update()
      if (!signal.aborted) await once(signal, "abort")
      views.delete(view)
      update()
      return {}
    },
  })

  await context.session.hook("prompt", async ({ sessionID }) => {
    if (await isSubagent(sessionID)) return
    prompted.delete(sessionID)
    prompted.add(sessionID)
    running.add(sessionID)
    update()
    const text = await bridge.hook("UserPromptSubmit")
    if (text) await context.session.synthetic({ sessionID, text, resume: false })
  })

  await context.tool.hook("execute.after", async ({ sessionID }) => {
    const text = sessionID === current() && (await bridge.hook("PostToolUse"))
    if (text) await context.session.synthetic({ sessionID, text })
  })

  const onEvent = async ({ type, data, location }) => {
    if (type.startsWith("permission.") && location?.directory === context.location.directory) {
      questions.note(type, data)
      await bridge.hook(type === "permission.asked" ? "PermissionRequest" : "PermissionReply")
    }
    if (!type.startsWith("session.execution.") || !prompted.has(data.sessionID)) return
    const wasCurrent = data.sessionID === current()
    if (type.endsWith(".started")) running.add(data.sessionID)
    else running.delete(data.sessionID)
    update()
    if (type.endsWith(".started") || !wasCurrent) return
    const text = await bridge.hook(type.endsWith(".succeeded") && isShown(data.sessionID) ? "Stop" : "Interrupt")
    if (text) await wake(text)
  }
  const unloading = new AbortController()
  const follow = async () => {
    for await (const event of context.event.subscribe({ signal: unloading.signal })) onEvent(event).catch(() => {})
  }
  follow().catch(() => {})

  update()
  // Last, so that the tools come only if all of the above took. Without `codemode` each is a tool of its own.
  await context.mcp.transform((servers) => {
    servers.set(settings.name, { ...bridge.server(servers.get(settings.name)), codemode: false })
  })
  return () => {
    unloading.abort()
    bridge.close()
  }
}

// opencode allows every tool by default. A rule of the user's that names our tools, or their "always", stands.
async function askUnlessApproved(context) {
  const asked = new Map()
  const always = new Set()
  const isInInbox = (path) => settings.inbox && resolve(path).startsWith(settings.inbox + sep)
  const names = (pattern, action) =>
    pattern.startsWith(TOOL_PREFIX) && (pattern.endsWith("*") ? action.startsWith(pattern.slice(0, -1)) : pattern === action)

  await context.permission.hook("evaluate", async (request) => {
    const { action, agent, resources } = request
    if (request.effect === "deny") return
    if (action === "external_directory" && resources.every(isInInbox)) request.effect = "allow"
    if (!action.startsWith(TOOL_PREFIX) || always.has(action)) return
    const rules = await context.agent.get({ agentID: agent }).then(({ data }) => data.permissions, () => [])
    if (rules.some((rule) => names(rule.action, action))) return
    request.effect = settings.approved.includes(action.slice(TOOL_PREFIX.length)) ? "allow" : "ask"
  })

  return {
    note: (type, { id, action, requestID, reply }) => {
      if (type === "permission.asked") return asked.set(id, action)
      if (reply === "always") always.add(asked.get(requestID))
      asked.delete(requestID)
    },
  }
}

export default { id: "txagentbridge", setup }
