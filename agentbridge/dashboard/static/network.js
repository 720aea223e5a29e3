import { h } from "./dom.js";
import { firewallCard } from "./firewall.js";
import { inviteCard } from "./inviting.js";
import { joinCard } from "./joining.js";
import { pairedCard } from "./paired.js";
import { settingsCard } from "./settings.js";
import { sharingCard } from "./sharing.js";
import { data } from "./store.js";

function view() {
  const { enabled, identity } = data.network;
  return [
    h("div.column", {}, settingsCard(), firewallCard()),
    h("div.column", {}, pairedCard(), enabled && inviteCard(), identity && joinCard(), sharingCard()),
  ];
}

export const networkTab = { id: "network", title: "Network", view };
