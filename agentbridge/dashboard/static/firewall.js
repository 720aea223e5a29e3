import { post } from "./api.js";
import { h } from "./dom.js";
import { data, perform } from "./store.js";
import { actionButton, actionError, ask, badge, card, copyable, field, prose, textInput } from "./widgets.js";

const scope = { interface: "" };
let review;

/** A review says nothing about other settings than those it was made for. */
function subject() {
  const { port, config } = data.network;
  return `${port} ${config.bind} ${config.discovery} ${scope.interface}`;
}

function request(body) {
  return perform("firewall", async () => {
    const asked = { ...body, interface: scope.interface.trim() || undefined };
    review = { subject: subject(), ...(await post("network/firewall", asked)) };
  });
}

async function addRules() {
  const agreed = await ask({
    title: "Add these firewall rules?",
    text: "Windows will ask for an administrator's permission, and then run the commands shown.",
    yes: "Add rules",
    style: "primary",
  });
  if (agreed) await request({ apply: true, confirm: true });
}

function findings({ plan, status }) {
  const allowed = status.state === "allowed";
  const canApply = plan.platform === "win32" && plan.commands.length > 0;
  return [
    h("div", {}, allowed ? badge("good", "Allowed") : badge("warn", "Not known to be allowed")),
    h("p", {}, prose(status.detail)),
    !allowed && [
      h("p.hint", {}, prose(plan.explanation)),
      plan.commands.length > 0 && copyable(plan.commands.join("\n"), "the commands", "block"),
      canApply && h("div.buttons", {}, actionButton("firewall", "Add rules…", addRules, "primary")),
    ],
  ];
}

export function firewallCard() {
  const current = review?.subject === subject();
  return card(
    "Firewall",
    actionButton("firewall", "Check firewall", () => request({})),
    actionError("firewall", subject()),
    current ? findings(review) : h("p.hint", {}, "See whether other PCs can get in. Checking changes nothing."),
    h(
      "details",
      {},
      h("summary", {}, "Over a VPN"),
      field("Interface", textInput(scope, "interface", { required: false, placeholder: "tailscale0" })),
    ),
  );
}
