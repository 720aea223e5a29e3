ARGUMENTS = {
    "network": {},
    "review_settings": {"changes": {"port": 1}},
    "firewall": {"interface": "none"},
    "pair": {},
    "revoke": {"id": "0123456789ab"},
    "link": {"address": "127.0.0.1:1", "code": "0000-0000-0000-0000-0000"},
    "relink": {"pc": "laptop", "address": "127.0.0.1:1"},
    "unlink": {"pc": "laptop"},
    "verify": {"pc": "laptop"},
}
