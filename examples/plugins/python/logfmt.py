"""Turns `level=info msg="it is up"` into `{"level":"info","msg":"it is up"}`."""

import json
import re
from itertools import accumulate, pairwise

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports.types import Chunk, Output, Packed, Reject, SettingsError

PAIR = re.compile(r' *([^ =]+)=(?:("(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*")|([^ ]*)) *')
quote = json.JSONEncoder(ensure_ascii=False).encode


def parse(line: str) -> str:
    members, at = [], 0 if line.strip(" ") else len(line)
    while at < len(line):
        pair = PAIR.match(line, at)
        if not pair:
            raise ValueError("expected key=value")
        key, quoted, plain = pair.groups()
        if plain and plain.startswith('"'):
            raise ValueError("a quoted value is not valid")
        # A quoted value is a JSON string already.
        members.append(f"{quote(key)}:{quoted or quote(plain)}")
        at = pair.end()
    return "{" + ",".join(members) + "}"


class Parse(exports.Parse):
    def configure(self, settings: str) -> None:
        for key in json.loads(settings):
            raise Err(SettingsError(key, f"unknown field `{key}`, there are no fields"))

    def process(self, input: Chunk) -> Output:
        records, inputs, rejects = [], [], []
        for index, (start, end) in enumerate(pairwise([0, *input.records.ends])):
            try:
                records.append(parse(input.records.data[start:end].decode()).encode())
                inputs.append(index)
            except ValueError as error:
                rejects.append(Reject(index, str(error)))
        ends = list(accumulate(map(len, records)))
        return Output(Packed(b"".join(records), ends), inputs, [], rejects)
