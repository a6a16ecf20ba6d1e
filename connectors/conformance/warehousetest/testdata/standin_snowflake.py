"""Serves fakesnow, behind what it lacks of Snowflake's documented behaviour.

Usage: standin_snowflake.py PUBLIC_KEY_PEM PASSWORD. It prints its port, and ends with its standard input.
"""

import asyncio
import base64
import gzip
import hashlib
import importlib
import json
import os
import re
import shutil
import socket
import sys
import threading
import warnings
from typing import Any

import jwt
import uvicorn
from cryptography.hazmat.primitives import serialization
from fakesnow import arrow, transforms
from fakesnow.transforms import stage
from lexer import RefusedError, original, relex, safe
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

TOKENS = r'''"(?P<name>(?:[^"]|"")*)"|'(?P<text>(?:[^'\\]|\\.)*)'|;'''
TABLE = r'"(\w+)"\."(\w+)"'
TYPES = {
    "VARCHAR": "VARCHAR(16777216)", "BLOB": "BINARY(8388608)", "DOUBLE": "FLOAT", "TIME": "TIME(9)",
    "TIMESTAMP": "TIMESTAMP_NTZ(9)", "TIMESTAMP WITH TIME ZONE": "TIMESTAMP_LTZ(9)", "JSON": "VARIANT",
}  # fmt: skip

server = importlib.import_module("fakesnow.server")  # the package has a function of that name
duck = server.shared_fs.duck_conn
turn = asyncio.Lock()
views: dict[tuple[str, str, str], str] = {}
keys: dict[tuple[str, str, str], list[str]] = {}
transactions: dict[str, str] = {}
numbers: dict[str, int] = {}
Rows = list[dict[str, str]]


def failure(code: int, message: str) -> Response:
    return JSONResponse({"success": False, "code": f"{code:06d}", "message": message, "data": {}})


async def body_of(request: Request) -> Any:
    raw = await request.body()
    return json.loads(gzip.decompress(raw) if request.headers.get("Content-Encoding") == "gzip" else raw)


async def login(request: Request) -> Response:
    data = (await body_of(request))["data"]
    if data.get("AUTHENTICATOR") == "SNOWFLAKE_JWT":
        der = serialization.load_pem_public_key(sys.argv[1].encode()).public_bytes(
            serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
        )
        subject = f"{data['ACCOUNT_NAME']}.CDC_WRITER".upper()
        issuer = f"{subject}.SHA256:{base64.b64encode(hashlib.sha256(der).digest()).decode()}"
        try:
            jwt.decode(data["TOKEN"], sys.argv[1], ["RS256"], issuer=issuer, subject=subject, leeway=60)
        except jwt.InvalidTokenError:
            return failure(390144, "JWT token is invalid.")
    elif data.get("PASSWORD") != sys.argv[2]:
        return failure(390100, "Incorrect username or password was specified.")
    async with turn:
        return await server.login_request(request)


def end_session(token: str) -> None:
    if transactions.pop(token, None):
        server.sessions[token].cursor().execute("ROLLBACK")
    del server.sessions[token]


async def logout(request: Request) -> Response:
    async with turn:
        if request.query_params.get("delete") and (token := server.to_token(request)) in server.sessions:
            end_session(token)
    return JSONResponse({"success": True})


def need_schema(database: str, schema: str, code: int) -> None:
    if not duck.execute("FROM duckdb_schemas() WHERE database_name = ? AND schema_name = ?", [database, schema]).fetchall():
        raise RefusedError(code, f"Schema '{schema}' does not exist or not authorized.")


def describe(table: tuple[str, str, str]) -> Rows:
    try:
        columns = duck.execute('DESCRIBE "{}"."{}"."{}"'.format(*table)).fetchall()
    except Exception as e:
        raise RefusedError(2003, f"Table '{table[2]}' does not exist or not authorized.") from e
    return [
        {"name": original(c[0]), "type": TYPES.get(c[1], c[1].replace("DECIMAL", "NUMBER")), "null?": c[2][0],
         "primary key": "Y" if c[0] in keys.get(table, []) else "N"}
        for c in columns
    ]  # fmt: skip


def metadata(sql: str, token: str, database: str) -> Rows | None:
    """Answers the statements that fakesnow does not know, or answers otherwise than Snowflake."""
    if m := re.fullmatch(r'''SHOW (VIEWS|TERSE OBJECTS) IN SCHEMA "(\w+)" STARTS WITH '(\w+)'( LIMIT 1)?''', sql):
        need_schema(database, m[2], 2043)
        found = {name: text for (d, s, name), text in views.items() if (d, s) == (database, m[2])}
        if m[1] != "VIEWS":
            tables = duck.execute("SELECT table_name FROM duckdb_tables() WHERE database_name = ? AND schema_name = ?", [database, m[2]])
            found = dict.fromkeys([*found, *(row[0] for row in tables.fetchall())], "")
        return [{"name": name, "text": found[name]} for name in sorted(found) if name.startswith(m[3])][: 1 if m[4] else None]
    if m := re.match(f"CREATE VIEW {TABLE} AS SELECT ", sql):
        need_schema(database, m[1], 2003)
        if (database, m[1], m[2]) in views:
            raise RefusedError(2002, f"Object '{m[2]}' already exists.")
        if len(sql) > 95_000:
            raise RefusedError(1003, "The view's definition is too long.")
        views[database, m[1], m[2]] = sql
    elif m := re.fullmatch(f"DROP VIEW IF EXISTS {TABLE}", sql):
        views.pop((database, m[1], m[2]), None)
    elif m := re.fullmatch(f"DESCRIBE TABLE {TABLE}", sql):
        return describe((database, m[1], m[2]))
    elif m := re.fullmatch(f"SHOW PRIMARY KEYS IN TABLE {TABLE}", sql):
        return [{"column_name": original(c), "key_sequence": str(i + 1)} for i, c in enumerate(keys[database, m[1], m[2]])]
    elif m := re.fullmatch(rf"ALTER TABLE {TABLE} (?:DROP PRIMARY KEY|ADD PRIMARY KEY \((.*)\))", sql):
        keys[database, m[1], m[2]] = re.findall(r"\w+", m[3] or "")
    elif m := re.fullmatch(f"COMMENT ON TABLE {TABLE} IS ('[^']*'|HEX_DECODE_STRING\\('\\w*'\\))", sql):
        describe((database, m[1], m[2]))
    elif sql == "SHOW TRANSACTIONS":
        return [{"session": str(numbers.setdefault(t, len(numbers) + 1)), "name": name} for t, name in transactions.items()]
    elif m := re.fullmatch(r"SELECT SYSTEM\$ABORT_SESSION\((\d+)\)", sql):
        for other in [t for t in server.sessions if numbers.get(t) == int(m[1])]:
            end_session(other)
    elif sql == "SELECT CURRENT_SESSION()":
        return [{"SESSION": str(numbers.setdefault(token, len(numbers) + 1))}]
    elif sql.startswith("SELECT CURRENT_WAREHOUSE()"):
        return [{"WAREHOUSE": "LOADING"}]
    elif m := re.fullmatch(f"REMOVE '@{TABLE}/([\\w/]+)'", sql):
        shutil.rmtree(stage.internal_dir(f"{database}.{m[1]}.{m[2]}", m[3]), ignore_errors=True)
    else:
        return None
    return [{"status": f"done for session {token[:4]}"}]


def adapt(sql: str, token: str, database: str) -> str:
    """Takes out what fakesnow cannot parse, or would enforce though Snowflake does not."""
    if token in transactions and re.match("CREATE|DROP|ALTER", sql):
        raise RefusedError(1003, "DDL would commit the open transaction.")
    if m := re.fullmatch(r"BEGIN TRANSACTION NAME (\w+)", sql):
        transactions[token] = m[1].upper()
        return "BEGIN"
    if sql == "COMMIT":
        transactions.pop(token, None)
    if m := re.match(f"CREATE (?:TRANSIENT )?(?:TABLE|STAGE) (?:IF NOT EXISTS )?{TABLE}", sql):
        need_schema(database, m[1], 2003)
    if m := re.fullmatch(rf"CREATE (?:TRANSIENT )?(TABLE IF NOT EXISTS {TABLE} .*?)(?:, PRIMARY KEY \(([^)]*)\))?\) D\w+ = .*", sql):
        keys.setdefault((database, m[2], m[3]), re.findall(r"\w+", m[4] or ""))
        return f"CREATE {m[1]})"
    if m := re.fullmatch(f"DROP TABLE IF EXISTS {TABLE}", sql):
        need_schema(database, m[1], 2003)
        keys.pop((database, m[1], m[2]), None)
    if m := re.fullmatch(rf'ALTER TABLE {TABLE} RENAME COLUMN "(\w+)" TO "(\w+)"', sql):
        keys[database, m[1], m[2]] = [m[4] if c == m[3] else c for c in keys.get((database, m[1], m[2]), [])]
    # Its TO_CHAR ignores the format.
    sql = re.sub(r"TO_CHAR\(([^']*), 'HH24:MI:SS.FF9'", r"STRFTIME(CURRENT_DATE + \1, '%H:%M:%S.%f'", sql)
    sql = re.sub(r"TO_CHAR\(([^']*), 'YYYY-MM-DD HH24:MI:SS.FF9'", r"STRFTIME(\1, '%Y-%m-%d %H:%M:%S.%f'", sql)
    if sql.startswith("COPY") and not ("NULL_IF = ()" in sql and "BINARY_AS_TEXT = FALSE" in sql):
        raise RefusedError(1003, "These defaults of COPY INTO would change values.")
    if sql.startswith(("COPY", "PUT")):
        sql = re.sub(f"'?@{TABLE}([\\w/]*)'?", r"@\1.\2\3", sql)
        sql = re.sub(r"^PUT (file:\S+)", r"PUT '\1'", re.sub(r"TYPE = PARQUET .*?\(\)", "TYPE = PARQUET", sql))
    return sql


async def query(request: Request) -> Response:
    body, token = await body_of(request), server.to_token(request)
    async with turn:
        if token not in server.sessions:
            return failure(390111, "Session no longer exists.")
        session = server.sessions[token]
        database = session.database or ""
        session.schema_set, session._schema = True, "main"  # its COPY and MERGE need one, though every name is qualified
        try:
            sql = relex(body["sqlText"], TOKENS, lambda n: '"' + safe(n.replace('""', '"')) + '"', "HEX_DECODE_STRING('{}')".format, 1003)
            if (rows := metadata(sql, token, database)) is not None:
                names = list(rows[0]) if rows else ["name"]
                rowtype = [{"name": name, "type": "text"} for name in names]
                rowset = [list(row.values()) for row in rows]
                return JSONResponse({"success": True, "data": {"queryResultFormat": "json", "rowtype": rowtype, "rowset": rowset, "total": len(rows)}})
            body["sqlText"] = adapt(sql, token, database)
        except RefusedError as e:
            return failure(e.code, str(e))

        async def receive() -> dict[str, Any]:
            return {"type": "http.request", "body": json.dumps(body).encode()}

        headers = [h for h in request.scope["headers"] if h[0] != b"content-encoding"]
        response: Response = await server.query_request(Request({**request.scope, "headers": headers}, receive))
        server.shared_fs.results_cache.clear()
        return response if response.status_code == 200 else failure(603, bytes(response.body).decode()[-900:])


def with_nulls(stamps: Any, convert: Any = arrow.timestamp_to_sf_struct) -> Any:
    """fakesnow would send a NULL timestamp as 1970."""
    parts = convert(stamps)
    return type(parts).from_arrays(parts.flatten(), fields=list(parts.type), mask=stamps.combine_chunks().is_null())


def main() -> None:
    arrow.timestamp_to_sf_struct = with_nulls
    # These would keep NUMBER(38,0) in 64 bits, lose RTRIM's characters, and write to a second database, which no transaction may.
    for name in ("integer_precision", "trim_cast_varchar", "extract_comment_on_table", "extract_text_length"):
        setattr(transforms, name, lambda expression: expression)
    server.logger.setLevel("ERROR")
    warnings.simplefilter("ignore")
    duck.execute("SET autoinstall_known_extensions = false; SET threads = 1")
    ours = [Route("/session/v1/login-request", login, methods=["POST"]), Route("/session", logout, methods=["POST"])]
    app = Starlette(routes=[*ours, Route("/queries/v1/query-request", query, methods=["POST"]), *server.routes])
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(listener.getsockname()[1], flush=True)
    config = uvicorn.Config(app, log_level="error", timeout_keep_alive=600)
    threading.Thread(target=uvicorn.Server(config).run, args=([listener],), daemon=True).start()
    sys.stdin.read()
    shutil.rmtree(stage.LOCAL_BUCKET_PATH, ignore_errors=True)
    os._exit(0)


main()
