"""Runs a query engine, or an S3 client that is not edgebus's, for the lake tests.

The arguments are which, and the store's URL. Each input line is a command in JSON. Its answer is a
line of JSON for each row, or a line that starts with `!`, and then an empty line.
"""

import json
import os
import sys
from pathlib import Path


def store(endpoint):
    import boto3

    client = boto3.client("s3", endpoint_url=endpoint)

    def mirror(Bucket, Folder):
        for page in client.get_paginator("list_objects_v2").paginate(Bucket=Bucket):
            for key in (entry["Key"] for entry in page.get("Contents", [])):
                path = Path(Folder, key)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(client.get_object(Bucket=Bucket, Key=key)["Body"].read())
                yield key

    def call(command):
        name, arguments = command
        return list(mirror(**arguments)) if name == "mirror" else [getattr(client, name)(**arguments)]

    return call


def databend(_):
    import databend

    context = databend.SessionContext(data_path="databend")
    return lambda sql: context.sql(sql).fetchall()


def duckdb(_):
    import duckdb

    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    return lambda sql: connection.execute(sql).fetchall()


def spark(endpoint):
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "600m",
        "spark.driver.extraClassPath": os.environ["EDGEBUS_SPARK_CLASSPATH"],
        "spark.driver.extraJavaOptions": "-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Djava.io.tmpdir=.",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.session.timeZone": "UTC",
        "spark.hadoop.fs.s3a.endpoint": endpoint,
        "spark.hadoop.fs.s3a.endpoint.region": os.environ["AWS_DEFAULT_REGION"],
        "spark.hadoop.fs.s3a.path.style.access": "true",
        "spark.hadoop.fs.s3a.input.stream.type": "classic",
        "spark.hadoop.fs.s3a.aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
    }
    session = SparkSession.builder.master("local[1]").config(map=settings).enableHiveSupport().getOrCreate()
    return lambda sql: session.sql(sql).collect()


def main():
    # The engines print to the standard output too.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    run = {engine.__name__: engine for engine in (store, databend, duckdb, spark)}[sys.argv[1]](sys.argv[2])
    for line in sys.stdin:
        try:
            lines = [json.dumps(row, default=str) for row in run(json.loads(line))]
        except Exception as error:
            lines = ["!" + json.dumps(str(error))]
        print(*lines, "", sep="\n", file=answers, flush=True)


main()
