"""The text of a kit's files. Every value put into them has been checked to be a plain word."""

from fedcd.engines.environment import QUIET
from fedcd.site.policy import Policy

NODE_ROUTES = (
    *("activate-node", "deactivate-node", "send-node-heartbeat", "pull-messages", "push-messages"),
    *("get-run", "get-fab", "push-object", "pull-object", "confirm-message-received"),
)
"""The routes under /v1/fleet that a registered node uses. Submitting and registering are not."""


def _script(purpose: str, command: str) -> str:
    quiet = "".join(f"export {k}={v}\n" for k, v in QUIET.items() if k.startswith("FLWR"))
    return f"""#!/bin/sh
# {purpose}
set -eu
cd "$(dirname "$0")"
umask 077
# No telemetry, no update checks, and no installing of what an app asks for.
{quiet}export FLWR_HOME="$PWD/flower"
exec {command} "$@"
"""


def start_superlink(link_port: int) -> str:
    return _script(
        "Start the SuperLink. It listens on loopback only: the sites come in through the proxy.",
        f"""flower-superlink --host 127.0.0.1 --port {link_port} --database state.db \\
    --ssl-ca-certfile "$PWD/ca.crt" --ssl-certfile server.crt --ssl-keyfile server.key \\
    --enable-supernode-auth --disable-runtime-dependency-installation""",
    )


def start_node(address: str) -> str:
    return _script(
        "Start this site's node. It connects out to the coordinator, and listens on loopback only.",
        f"""flower-supernode --superlink {address} --root-certificates ca.crt \\
    --auth-supernode-private-key node.key --node-config 'site="site.toml"'""",
    )


MAKE_KEY = """#!/bin/sh
# Make this site's key. Send node.pub to the coordinator. node.key never leaves this folder.
exec fedcd keygen "$(dirname "$0")"
"""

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
# can run code at every site, so only the routes that a registered node needs are passed on.
pid nginx/pid;
error_log stderr;
events {{}}

http {{
    access_log off;
    server_tokens off;
{folders}
    upstream link {{ server 127.0.0.1:{link_port}; }}

    server {{
        listen {listen} ssl;
        ssl_certificate server.crt;
        ssl_certificate_key server.key;
        ssl_protocols TLSv1.3;

        client_max_body_size 64m;
        proxy_http_version 1.1;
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


def site_file(name: str) -> str:
    default = Policy()
    return f"""# This site's own settings. The coordinator can neither read nor override them.
format_version = 1
name = "{name}"
# Paths are absolute, or relative to this file.
data = "data.csv"
audit_log = "audit.jsonl"

# How to read the file, where fedcd cannot tell: columns, header_row, delimiter, encoding, sheet.
[file]

[policy]
# The columns that may be used, by their names in the file. Without this key, all may.
# variables = ["age", "sex", "stage"]

# The site takes no part in a query that rests on fewer rows.
min_rows = {default.min_rows}

# No level is named, and no count is shown in clear, that fewer rows share.
min_count = {default.min_count}

# The most variables in one table or regression: a variable and its parents.
max_family = {default.max_family}

# What may leave:
#   "scores"  scores, and the number of rows behind each, in clear
#   "masked"  anything that the coordinator sees only within a sum over three or more sites
#   "tables"  this site's own tables of counts, in clear
release = ["scores", "masked"]
"""
