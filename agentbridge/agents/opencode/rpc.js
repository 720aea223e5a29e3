// Written by `agent-bridge install`, which overwrites it. `agent-bridge uninstall` removes it.
//
// A terminal keeps a `watch` call open for as long as it shows a conversation, or none. The call ends when the terminal does.

const view = { type: "object", properties: { conversation: { type: "string" } } }

export default {
  id: "txagentbridge",
  methods: { watch: { input: view, output: { type: "object" } } },
  events: {},
}
