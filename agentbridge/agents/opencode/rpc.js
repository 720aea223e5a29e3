// Written by `agent-bridge install`, which overwrites it. `agent-bridge uninstall` removes it.
//
// A terminal keeps a `watch` call open for as long as it shows these conversations. It ends when the terminal does.

const conversations = { type: "array", items: { type: "string" } }

export default {
  id: "txagentbridge",
  methods: { watch: { input: { type: "object", properties: { conversations } }, output: { type: "object" } } },
  events: {},
}
