"""Serves BigQuery's REST and Storage Write APIs over DuckDB, with SQLGlot to translate the SQL.

It has the documented lags, pages and passing faults, so that every test meets them.

Usage: standin_bigquery.py PUBLIC_KEY_PEM. It prints its two ports, and ends with its standard input.
"""

import base64
import itertools
import json
import os
import re
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import duckdb
import grpc
import jwt
import pyarrow as pa
import sqlglot
from google.cloud.bigquery_storage_v1 import types
from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.unknown_fields import UnknownFieldSet
from lexer import RefusedError, original, relex, safe, unescape

TOKENS = r"""`(?P<name>(?:[^`\\\n]|\\.)*)`|'(?P<text>(?:[^'\\\n]|\\.)*)'"""
TABLE = r"`(\w+)`\.`(\w+)`"
TOKEN, PAGE = "stand-in", 2000
# For each type: its name in the API, DuckDB's type, the protocol buffer type that carries it, and Arrow's for that.
TYPES = {
    "BOOL": ("BOOLEAN", "BOOLEAN", 8, pa.bool_()), "INT64": ("INTEGER", "BIGINT", 3, pa.int64()),
    "FLOAT64": ("FLOAT", "DOUBLE", 1, pa.float64()), "STRING": ("STRING", "VARCHAR", 9, pa.string()),
    "BYTES": ("BYTES", "BLOB", 12, pa.binary()), "DATE": ("DATE", "DATE", 5, pa.date32()),
    "TIME": ("TIME", "TIME", 9, pa.string()), "DATETIME": ("DATETIME", "TIMESTAMP", 9, pa.string()),
    "TIMESTAMP": ("TIMESTAMP", "TIMESTAMPTZ", 3, pa.timestamp("us", "UTC")),
    "NUMERIC": ("NUMERIC", "DECIMAL", 9, pa.string()), "BIGNUMERIC": ("BIGNUMERIC", "DECIMAL", 9, pa.string()),
}  # fmt: skip
JSON = dict[str, Any]


@dataclass
class Table:
    created: int = 0
    fields: list[JSON] = field(default_factory=list)
    key: list[str] = field(default_factory=list)
    clustered: list[str] = field(default_factory=list)
    view: JSON | None = None
    sequences: dict[tuple[Any, ...], list[int]] = field(default_factory=dict)
    # The Storage Write API learns late of a replaced table and of a new column, and a listing of a new view.
    replaced: int = 0
    widened: bool = False
    listed: bool = False


duck = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
turn, requests = threading.RLock(), itertools.count(1)
datasets: dict[str, JSON] = {}
tables: dict[tuple[str, str], Table] = {}
jobs: dict[str, JSON] = {}


def invalid(message: str) -> RefusedError:
    return RefusedError(400, message, "invalidQuery")


def find(dataset: str, name: str) -> Table:
    if (dataset, name) not in tables:
        raise RefusedError(404, f"Not found: Table {dataset}.{name}", "notFound")
    return tables[dataset, name]


def need(dataset: str) -> JSON:
    if dataset not in datasets:
        raise RefusedError(404, f"Not found: Dataset {dataset}", "notFound")
    return datasets[dataset]


def column(text: str) -> tuple[JSON, str]:
    if not (m := re.fullmatch(r"`(\w+)` (\w+)(?:\((\d+), (\d+)\))?( NOT NULL)?( OPTIONS .*)?", text)):
        raise invalid(f"Syntax error in {text}")
    api, held = TYPES[m[2]][:2]
    described = {"name": original(m[1]), "type": api, "mode": "REQUIRED" if m[5] else "NULLABLE", "sql": m[2]}
    if m[3]:
        precision, scale = int(m[3]), int(m[4])
        if not max(1, scale) <= precision <= scale + (29 if api == "NUMERIC" else 38) or scale > (9 if api == "NUMERIC" else 38):
            raise invalid(f"Invalid precision or scale in {text}")
        described |= {"precision": m[3], "scale": m[4]}
        held = f"DECIMAL({precision}, {scale})" if precision <= 38 else "VARCHAR"
    return described, f'"{m[1]}" {held}{m[5] or ""}'


def translate(sql: str) -> str:
    for dataset, name in re.findall(TABLE, sql):
        find(dataset, name)
    if re.search(r"AS (BIG)?NUMERIC\(", sql):
        raise invalid("Parameterized types are not allowed in CAST expressions")
    if (m := re.match(f"(?:DELETE FROM|UPDATE|MERGE INTO) {TABLE}", sql)) and find(m[1], m[2]).sequences:
        raise invalid("DELETE/UPDATE/MERGE DMLs are currently not supported over tables that had UPSERT streams")
    sql = re.sub(r"CAST\(('[^']*'|`\w+`) AS BIGNUMERIC\)", r"\1", sql)  # DuckDB has no type so wide
    sql = sql.replace("AS NUMERIC)", "AS NUMERIC(38, 9))").replace("%E4Y", "%Y")
    sql = sql.replace("FORMAT_TIME('%H:%M:%E6S', ", "FORMAT_DATETIME('%H:%M:%E6S', CURRENT_DATE + ")  # DuckDB formats no TIME
    try:
        return str(sqlglot.transpile(sql, read="bigquery", write="duckdb", unsupported_level=sqlglot.ErrorLevel.RAISE)[0])
    except sqlglot.errors.SqlglotError as e:
        raise invalid(str(e)) from e


def create(m: re.Match[str]) -> None:
    replace, dataset, name, parts, key, query = m[1] == "OR REPLACE TABLE", m[2], m[3], m[4], re.findall(r"\w+", m[5] or ""), m[7]
    need(dataset)
    old = tables.get((dataset, name))
    if old and not replace:
        return
    clustered = [original(c) for c in re.findall(r"\w+", m[6] or "")]
    if old and old.clustered != clustered:
        raise invalid("Cannot replace a table with a different partitioning spec")
    columns = [column(part) for part in re.split(r", (?=`)", parts)]
    if any(safe(c["name"]) in key and c["type"] in ("FLOAT", "TIME") for c, _ in columns):
        raise invalid("Unsupported type of a primary key column")
    duck.execute(f'CREATE OR REPLACE TABLE "{dataset}".fresh__ ({", ".join(held for _, held in columns)})')
    if query:
        duck.execute(f'INSERT INTO "{dataset}".fresh__ {translate(query)}')
    duck.execute(f'DROP TABLE IF EXISTS "{dataset}"."{name}"; ALTER TABLE "{dataset}".fresh__ RENAME TO "{name}"')
    created = max(int(time.time() * 1000), old.created + 1000 if old else 0)
    tables[dataset, name] = Table(created, [c for c, _ in columns], [original(k) for k in key], clustered, replaced=old.created if old else 0)


def run(sql: str) -> pa.Table | None:
    sql = relex(sql, TOKENS, lambda n: f"`{safe(unescape(n))}`", "decode_hex('{}')".format, 400)
    shape = r"\((.*?)(?:, PRIMARY KEY \(([^)]*)\) NOT ENFORCED)?\)(?: CLUSTER BY (`[`\w, ]+?`))?(?: OPTIONS \(description = .*?\))?"
    if m := re.fullmatch(f"CREATE (TABLE IF NOT EXISTS|OR REPLACE TABLE) {TABLE} {shape}(?: AS (SELECT .*))?", sql):
        create(m)
    elif m := re.fullmatch(f"CREATE TABLE {TABLE} AS (SELECT \\* FROM {TABLE}.*)", sql):
        duck.execute(f'CREATE TABLE "{need(m[1])["datasetReference"]["datasetId"]}"."{m[2]}" AS {translate(m[3])}')
        tables[m[1], m[2]] = Table(int(time.time() * 1000), list(find(m[4], m[5]).fields))
    elif m := re.fullmatch(f"ALTER TABLE {TABLE} ADD COLUMN IF NOT EXISTS (.*)", sql):
        table, (described, held) = find(m[1], m[2]), column(m[3])
        duck.execute(f'ALTER TABLE "{m[1]}"."{m[2]}" ADD COLUMN {held}')
        table.fields, table.widened = [*table.fields, described], True
    elif m := re.fullmatch(f"DROP TABLE IF EXISTS {TABLE}", sql):
        if tables.pop((m[1], m[2]), None):
            duck.execute(f'DROP TABLE "{m[1]}"."{m[2]}"')
    elif m := re.fullmatch(f"ALTER TABLE {TABLE} SET OPTIONS \\(description = [^;]*\\)", sql):
        find(m[1], m[2])
    elif m := re.fullmatch(r"BEGIN TRANSACTION;\n([^;]*);\nIF @@row_count > 0 THEN\n(.*);\nEND IF;\nCOMMIT TRANSACTION;", sql, re.DOTALL):
        duck.begin()
        try:
            if duck.execute(translate(m[1])).fetchall()[0][0] > 0:
                for statement in m[2].split(";\n"):
                    duck.execute(translate(statement))
        except Exception:
            duck.rollback()
            raise
        duck.commit()
    elif re.fullmatch("(SELECT|INSERT|UPDATE|DELETE) [^;]*", sql):
        return duck.execute(translate(sql)).to_arrow_table()
    else:
        raise invalid(f"Syntax error: {sql[:200]}")
    return None


def cells(values: pa.ChunkedArray) -> tuple[str, list[str | None]]:
    if pa.types.is_timestamp(values.type) and values.type.tz:
        return "TIMESTAMP", values.cast(pa.int64()).cast(pa.string()).to_pylist()
    if pa.types.is_boolean(values.type):
        return "BOOLEAN", values.cast(pa.string()).to_pylist()
    if pa.types.is_binary(values.type):
        return "BYTES", [v if v is None else base64.b64encode(v).decode() for v in values.to_pylist()]
    if pa.types.is_temporal(values.type):
        return "DATETIME" if pa.types.is_timestamp(values.type) else "TIME", [v if v is None else v.isoformat() for v in values.to_pylist()]
    return "STRING", [v if v is None else format(v, "f") if pa.types.is_decimal(values.type) else str(v) for v in values.to_pylist()]


def start(job_id: str, sql: str) -> None:
    try:
        result = run(sql)
    except duckdb.Error as e:
        raise invalid(str(e)) from e
    columns = [] if result is None else [cells(c) for c in result.columns]
    rows = [{"f": [{"v": v} for v in row]} for row in zip(*(values for _, values in columns), strict=True)]
    names = [] if result is None else result.column_names
    jobs[job_id] = {"rows": rows, "schema": {"fields": [{"name": n, "type": c[0]} for n, c in zip(names, columns, strict=True)]}}


def results(project: str, job_id: str, at: int) -> JSON:
    job = jobs[job_id]
    page = {"jobReference": {"projectId": project, "jobId": job_id, "location": "US"}, "jobComplete": True, "schema": job["schema"], "rows": job["rows"][at : at + PAGE]}
    if at + PAGE < len(job["rows"]):
        return page | {"pageToken": str(at + PAGE)}
    job["rows"] = []
    return page


def job_route(path: list[str], query: dict[str, str], body: JSON) -> JSON:
    match path:
        case [project, "queries"]:
            if body.get("useLegacySql", True):
                raise invalid("This is legacy SQL")
            job_id = f"job_{len(jobs)}"
            start(job_id, body["query"])
            slow = {"jobReference": {"projectId": project, "jobId": job_id, "location": "US"}, "jobComplete": False}
            return slow if len(jobs) % 5 == 0 else results(project, job_id, 0)
        case [project, "queries", job_id] if query.get("location"):
            return results(project, job_id, int(query.get("pageToken", 0)))
        case [_, "jobs"]:
            if body["jobReference"]["jobId"] in jobs:
                raise RefusedError(409, "Already Exists: Job", "duplicate")
            start(body["jobReference"]["jobId"], body["configuration"]["query"]["query"])
            return body
        case [_, "jobs", job_id] if job_id in jobs:
            return {"status": {"state": "DONE"}}
    raise RefusedError(404, f"Not found: {path}", "notFound")


def route(method: str, path: list[str], query: dict[str, str], body: JSON) -> JSON:
    match method, path[1:]:
        case "POST", ["datasets"]:
            if (dataset := body["datasetReference"]["datasetId"]) in datasets:
                raise RefusedError(409, "Already Exists: Dataset", "duplicate")
            duck.execute(f'CREATE SCHEMA "{dataset}"')
            return datasets.setdefault(dataset, body)
        case "GET", ["datasets", dataset]:
            return need(dataset)
        case "POST", ["datasets", dataset, "tables"]:
            need(dataset)
            if body["view"].get("useLegacySql", True) or len(body["view"]["query"]) > 256 << 10:
                raise invalid("The view is legacy SQL, or too long")
            if next(requests) % 97 == 0:
                raise RefusedError(403, "Exceeded rate limits", "rateLimitExceeded")
            if tables.setdefault((dataset, body["tableReference"]["tableId"]), view := Table(view=body["view"])) is not view:
                raise RefusedError(409, "Already Exists: Table", "duplicate")
            return body
        case "GET", ["datasets", dataset, "tables"]:
            need(dataset)
            names = []
            for (d, name), table in tables.items():
                if d == dataset and name > query.get("pageToken", ""):
                    names += [name] if table.listed or not table.view else []
                    table.listed = True
            names.sort()
            return {"tables": [{"tableReference": {"tableId": original(n)}} for n in names[:200]], "nextPageToken": names[199] if names[200:] else ""}
        case "GET", ["datasets", dataset, "tables", name]:
            table = find(dataset, safe(name))
            return {
                "type": "VIEW" if table.view else "TABLE", "view": table.view, "location": need(dataset)["location"], "creationTime": str(table.created),
                "schema": {"fields": table.fields}, "tableConstraints": {"primaryKey": {"columns": table.key}} if table.key else None,
                "clustering": {"fields": table.clustered} if table.clustered else None,
            }  # fmt: skip
        case "PATCH", ["datasets", dataset, "tables", name]:
            find(dataset, safe(name)).clustered = (body["clustering"] or {}).get("fields", [])
            return {}
        case "GET", ["datasets", _, "tables", _, "rowAccessPolicies"]:
            return {}
        case "DELETE", ["datasets", dataset, "tables", name]:
            if not find(dataset, safe(name)).view:
                duck.execute(f'DROP TABLE "{dataset}"."{safe(name)}"')
            del tables[dataset, safe(name)]
            return {}
    return job_route(path, query, body)


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def answer(self) -> JSON:
        raw, url = self.rfile.read(int(self.headers.get("Content-Length", 0))), urlsplit(self.path)
        if url.path == "/token":
            try:
                jwt.decode(dict(parse_qsl(raw.decode()))["assertion"], sys.argv[1], ["RS256"], options={"verify_aud": False}, leeway=60)
            except jwt.InvalidTokenError as e:
                raise RefusedError(400, "Invalid JWT Signature.", "invalid_grant") from e
            return {"access_token": TOKEN, "token_type": "Bearer", "expires_in": 3600}
        if self.headers.get("Authorization") != "Bearer " + TOKEN:
            raise RefusedError(401, "Request is missing required authentication credential.", "required")
        path = [unquote(part) for part in url.path.removeprefix("/bigquery/v2/projects/").split("/")]
        with turn:
            return route(self.command, path, dict(parse_qsl(url.query)), json.loads(raw or "{}"))

    def serve(self) -> None:
        try:
            code, body = 200, self.answer()
        except RefusedError as e:
            code, body = e.code, {"error": {"code": e.code, "message": str(e), "errors": [{"reason": e.reason, "message": str(e)}]}}
        text = json.dumps(body).encode()
        self.send_response_only(code)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    do_GET = do_POST = do_PATCH = do_DELETE = serve


class Server(ThreadingHTTPServer):
    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # tests kill clients
            super().handle_error(request, client_address)


def stream_table(name: str, parameter: str, context: grpc.ServicerContext) -> tuple[str, Table]:
    headers = dict(context.invocation_metadata())
    if headers.get("authorization") != "Bearer " + TOKEN:
        context.abort(grpc.StatusCode.UNAUTHENTICATED, "Request is missing required authentication credential.")
    m = re.fullmatch("projects/[^/]+/datasets/([^/]+)/tables/([^/]+)/streams/_default", name)
    if m and (m[1], safe(m[2])) in tables and unquote(headers.get("x-goog-request-params", "")) == f"{parameter}={name}":
        return f'"{m[1]}"."{safe(m[2])}"', tables[m[1], safe(m[2])]
    context.abort(grpc.StatusCode.NOT_FOUND, "Requested entity was not found.")
    raise AssertionError


def get_write_stream(request: Any, context: grpc.ServicerContext) -> Any:
    with turn:
        table = stream_table(request.name, "name", context)[1]
        created, table.replaced = table.replaced or table.created, 0
        return types.WriteStream.pb()(name=request.name, create_time={"seconds": created // 1000})


def append(name: str, table: Table, message: Any, rows: list[JSON]) -> None:
    columns = {c["name"].lower(): c for c in table.fields}
    written = {}
    for f in message.field:
        label = next((bytes(option.data).decode() for option in UnknownFieldSet(f.options)), None) or "".join(v for _, v in f.options.ListFields()) or f.name
        if not label.startswith("_CHANGE_"):
            if f.type != TYPES[columns[label.lower()]["sql"]][2]:
                raise invalid(f"The proto field {label} mismatches its column")
            written[f.name] = columns[label.lower()]
    key = [f for f, c in written.items() if c["name"] in table.key]
    if changes := "_CHANGE_TYPE" in rows[0]:
        if not key:
            raise invalid("The given value is not a valid CHANGE_TYPE in insert mode")
        latest = {}
        for row in rows:
            if not re.fullmatch("[0-9a-fA-F]{1,16}(/[0-9a-fA-F]{1,16}){0,3}", row["_CHANGE_SEQUENCE_NUMBER"]):
                raise invalid("Invalid _CHANGE_SEQUENCE_NUMBER")
            identity, sequence = tuple(row[f] for f in key), [int(part, 16) for part in row["_CHANGE_SEQUENCE_NUMBER"].split("/")]
            if sequence >= table.sequences.get(identity, []):
                table.sequences[identity], latest[identity] = sequence, row
        rows = list(latest.values())
    batch = {safe(c["name"]): pa.array([row.get(f) for row in rows], TYPES[c["sql"]][3]) for f, c in written.items()}
    duck.register("batch__", pa.table(batch | {"kept__": pa.array([not changes or row["_CHANGE_TYPE"] == "UPSERT" for row in rows], pa.bool_())}))
    duck.execute(f"CREATE OR REPLACE TEMP TABLE typed__ AS SELECT *, true AS kept__ FROM {name} LIMIT 0; INSERT INTO typed__ BY NAME FROM batch__")
    if changes:
        duck.execute(f"DELETE FROM {name} AS t USING typed__ AS b WHERE " + " AND ".join(f't."{safe(k)}" = b."{safe(k)}"' for k in table.key))
    duck.execute(f"INSERT INTO {name} SELECT * EXCLUDE (kept__) FROM typed__ WHERE kept__")


def append_rows(stream: Iterator[Any], context: grpc.ServicerContext) -> Iterator[Any]:
    message = decoder = None
    for request in stream:
        response = types.AppendRowsResponse.pb()()
        with turn:
            name, table = stream_table(request.write_stream, "write_stream", context)
            if not decoder:
                message = request.proto_rows.writer_schema.proto_descriptor
                decoder = message_factory.GetMessages([descriptor_pb2.FileDescriptorProto(name="row", message_type=[message])])[message.name]
            if table.widened:
                table.widened, response.error.code = False, 3
                response.error.details.add().Pack(types.StorageError.pb()(code="SCHEMA_MISMATCH_EXTRA_FIELDS"))
            elif not table.replaced:  # or else they go to the table that is gone
                try:
                    append(name, table, message, [{f.name: v for f, v in decoder.FromString(row).ListFields()} for row in request.proto_rows.rows.serialized_rows])
                except (RefusedError, KeyError, duckdb.Error) as e:
                    response.error.code, response.error.message = 3, repr(e)
                if table.key and next(requests) % 41 == 0:
                    context.abort(grpc.StatusCode.UNAVAILABLE, "The rows are stored, and the answer is lost.")
        yield response


def main() -> None:
    warnings.simplefilter("ignore")
    duck.execute("SET TimeZone = 'UTC'; CREATE MACRO decode_hex(x) AS decode(unhex(x))")
    rest = Server(("127.0.0.1", 0), Handler)
    storage = grpc.server(ThreadPoolExecutor(32), options=[("grpc.max_receive_message_length", 20_000_000)])
    methods = {
        "GetWriteStream": grpc.unary_unary_rpc_method_handler(get_write_stream, types.GetWriteStreamRequest.pb().FromString, lambda m: m.SerializeToString()),
        "AppendRows": grpc.stream_stream_rpc_method_handler(append_rows, types.AppendRowsRequest.pb().FromString, lambda m: m.SerializeToString()),
    }
    storage.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("google.cloud.bigquery.storage.v1.BigQueryWrite", methods)])
    print(rest.server_port, storage.add_insecure_port("127.0.0.1:0"), flush=True)
    storage.start()
    threading.Thread(target=rest.serve_forever, daemon=True).start()
    sys.stdin.read()
    os._exit(0)


main()
