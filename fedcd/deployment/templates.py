"""The text of a kit's files. Every value in a script has been checked to be a plain word."""

from collections.abc import Mapping

import tomli_w

from fedcd.deployment.engines.environment import QUIET
from fedcd.site.peers import PEERS_FORMAT
from fedcd.site.policy import Policy
from fedcd.study.file_options import FileOptions

NODE_ROUTES = (
    *("activate-node", "deactivate-node", "send-node-heartbeat", "pull-messages", "push-messages"),
    *("get-run", "get-fab", "push-object", "pull-object", "confirm-message-received"),
)
"""The routes under /v1/fleet that a registered node uses. Submitting and registering are not."""


def _script(purpose: str, command: str, before: str = "") -> str:
    quiet = "".join(f"export {k}={v}\n" for k, v in QUIET.items() if k.startswith("FLWR"))
    return f"""#!/bin/sh
# {purpose}
set -eu
cd "$(dirname "$0")"
umask 077
# No telemetry, no update checks, and no installing of what an app asks for.
{quiet}export FLWR_HOME="$PWD/flower"
# Flower's processes talk to each other on loopback, which must never go through a web proxy.
export no_proxy="127.0.0.1,localhost,${{no_proxy:-${{NO_PROXY:-}}}}"
{before}exec {command} "$@"
"""


def start_superlink(link_port: int) -> str:
    return _script(
        "Start the SuperLink. It listens on loopback only: the sites come in through the proxy.",
        f"""flower-superlink --host 127.0.0.1 --port {link_port} \\
    --ssl-ca-certfile "$PWD/ca.crt" --ssl-certfile server.crt --ssl-keyfile server.key \\
    --enable-supernode-auth --disable-runtime-dependency-installation""",
        "# It keeps its state in memory, so it is told of the sites' keys at every start.\n"
        "if [ -d keys ]; then fedcd register .. --restore & fi\n",
    )


def start_flower_node(address: str) -> str:
    return _script(
        "Start Flower's own node in place of `fedcd node`. It runs any code that it is sent.",
        f"""flower-supernode --superlink {address} --root-certificates ca.crt \\
    --auth-supernode-private-key node.key --node-config 'site="site.toml"'""",
        "fedcd node --check\n",
    )


def _service(description: str, advice: str, settings: str) -> str:
    return f"""# {advice}
[Unit]
Description={description}
Wants=network-online.target
After=network-online.target

[Service]
User=fedcd
{settings}
Restart=always
RestartSec=5
SuccessExitStatus=143
UMask=0077
NoNewPrivileges=yes

[Install]
WantedBy=multi-user.target
"""


NODE_SERVICE = _service(
    "fedcd node",
    "For systemd. Adjust the user and the paths, then: systemctl enable --now fedcd-node",
    """ExecStart=/opt/fedcd/bin/fedcd node /var/lib/fedcd
Environment=FEDCD_CACHE=/var/lib/fedcd/kernels
ProtectSystem=strict
PrivateTmp=yes
ReadWritePaths=/var/lib/fedcd""",
)

NODE_TASK = r"""<?xml version="1.0" encoding="UTF-16"?>
<!-- For the Windows Task Scheduler. Adjust the paths, then:
     schtasks /create /tn fedcd-node /xml fedcd-node.xml /ru ACCOUNT /rp * -->
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <Triggers><BootTrigger><Enabled>true</Enabled></BootTrigger></Triggers>
  <Settings>
    <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
    <RestartOnFailure><Interval>PT1M</Interval><Count>255</Count></RestartOnFailure>
  </Settings>
  <Actions>
    <Exec>
      <Command>C:\fedcd\Scripts\fedcd.exe</Command>
      <Arguments>node C:\fedcd\site</Arguments>
    </Exec>
  </Actions>
</Task>
"""

COORDINATOR_SERVICES = {
    f"fedcd-{part}.service": _service(
        f"fedcd {part}",
        f"For systemd. Adjust the user and the paths, then: systemctl enable --now fedcd-{part}",
        f"""ExecStart=/var/lib/fedcd/kit/coordinator/start-{part}.sh
Environment=PATH=/opt/fedcd/bin:/usr/bin:/bin""",
    )
    for part in ("superlink", "proxy")
}


def peers_file(fingerprints: Mapping[str, str]) -> str:
    return f"""# The long-term key of every site. A masked sum must be over exactly these sites.
# Confirm each line with that site itself, not through the coordinator. `fedcd node --check` there
# prints its own.
{tomli_w.dumps({"format_version": PEERS_FORMAT, "sites": dict(fingerprints)})}"""


EMPTY_STUDY = "# This study declares nothing, and so takes every column as it comes.\n"

START_PROXY = """#!/bin/sh
# Start nginx in the foreground, with nginx.conf alone. It needs no root for a port above 1023.
set -eu
cd "$(dirname "$0")"
PATH="$PATH:/usr/sbin"
mkdir -p nginx
exec nginx -p "$PWD/" -c nginx.conf -e stderr -g 'daemon off;'
"""


def nginx_conf(listen: str, link_port: int) -> str:
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    folders = "".join(f"    {kind}_temp_path nginx/{kind};\n" for kind in temporary)
    paths = [f"/v1/fleet/{route}" for route in NODE_ROUTES]
    routes = "".join(f"        location = {p} {{ proxy_pass https://link{p}; }}\n" for p in paths)
    return f"""# The only way in from other machines. Whoever reaches the SuperLink's own port
# can start a run at every site, so only the routes that a registered node needs are passed on.
pid nginx/pid;
error_log stderr;
events {{}}

http {{
    access_log off;
    server_tokens off;
{folders}
    # A round is many small calls, so connections are kept. The SuperLink drops one after 5 s.
    upstream link {{ server 127.0.0.1:{link_port}; keepalive 64; keepalive_timeout 4s; }}

    server {{
        listen {listen} ssl;
        ssl_certificate server.crt;
        ssl_certificate_key server.key;
        ssl_protocols TLSv1.3;

        client_max_body_size 64m;
        proxy_http_version 1.1;
        proxy_set_header Connection "";
        proxy_request_buffering off;
        proxy_buffering off;
        proxy_read_timeout 300s;
        proxy_ssl_verify on;
        proxy_ssl_trusted_certificate ca.crt;
        proxy_ssl_name localhost;
        proxy_ssl_protocols TLSv1.3;

{routes}        location / {{ return 403; }}
    }}
}}
"""


def site_file(name: str, address: str, options: FileOptions) -> str:
    default = Policy()
    return f"""# This site's own settings. The coordinator can neither read nor override them.
format_version = 1
name = "{name}"
superlink = "{address}"
# Paths are absolute, or relative to this file.
data = "data.csv"
audit_log = "audit.jsonl"
# The other sites' keys. The coordinator sends this file once all sites are registered.
peers = "peers.toml"
# The node answers only study.toml, and the studies that you add with `fedcd approve`.

# How to read the file, where fedcd cannot tell: columns, header_row, delimiter, encoding, sheet.
# What stands here came from the study. Check that any names in `columns` are true of your file.
[file]
{tomli_w.dumps(options.model_dump(exclude_none=True))}
[policy]
# The columns that may be used, by their names in the file. Without this key, all may.
# variables = ["age", "sex", "stage"]

# Columns that look like identifiers, dates or free text stay here, unless they are listed.
# unscreened = ["days_since_index_date"]

# The site takes no part in a query that rests on fewer rows.
min_rows = {default.min_rows}

# No level is named, and no count is shown in clear, that fewer rows share.
min_count = {default.min_count}

# The most variables in one table: a variable and its parents.
max_family = {default.max_family}

# What may leave:
#   "scores"  scores, and the number of rows behind each, in clear
#   "masked"  anything that the coordinator sees only within a sum over three or more sites
#   "tables"  this site's own tables of counts, in clear and without noise
release = ["scores", "masked"]

# For differential privacy, put these in place of that line. Only fed-dp is then answered, until all
# its runs together have spent the budget.
# release = ["private"]
# budget_epsilon = 3

# Under fed-dp, how many other sites you trust to add their share of the noise and keep it secret.
# With 0 this site adds all of it, which is safest and costs the most accuracy.
trusted_peers = {default.trusted_peers}
"""
