import { h } from "./dom.js";
import { firewallCard } from "./firewall.js";
import { pairedCard } from "./paired.js";
import { inviteCard, joinCard } from "./pairing.js";
import { settingsCard } from "./settings.js";
import { data } from "./store.js";

function view() {
  const { enabled } = data.network;
  const others = h("div.column", {}, pairedCard(), enabled && [inviteCard(), joinCard()]);
  const own = h("div.column.side", {}, settingsCard(), firewallCard());
  return [own, others];
}

export const networkTab = { id: "network", title: "Network", view };
