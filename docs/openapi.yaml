openapi: 3.1.0
info:
  title: seqstream
  version: "1"
  description: >-
    Any node takes any request and forwards it. Unknown keys and parameters are
    refused. A request with a Seqstream-Cluster header that names another cluster
    gets 421, and a request from a web page of another origin gets 403. Once the
    cluster has a user, security.md says who may call what, and each user has its own
    sessions. Any call, a read too, may get 429 with Retry-After.
security: [{basic: []}, {token: []}, {}]
servers:
  - url: http://127.0.0.1:9080
paths:
  /v1/schema:
    put:
      summary: Replace the schema. The reply comes once every shard has it.
      parameters:
        - {name: force, in: query, schema: {type: boolean}, description: "Allow a change that drops data, or that rows do not suit."}
        - {name: ifVersion, in: query, schema: {type: integer}, description: Fail with conflict unless this is the current version.}
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/Schema"}}
          application/yaml: {schema: {$ref: "#/components/schemas/Schema"}}
      responses:
        "200": {$ref: "#/components/responses/AppliedSchema"}
        default: {$ref: "#/components/responses/Failure"}
    get:
      summary: Show the schema.
      responses:
        "200": {$ref: "#/components/responses/AppliedSchema"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/mutations:
    post:
      summary: Commit one mutation.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Mutation"}}}
      responses:
        "200":
          description: It is durable.
          content: {application/json: {schema: {$ref: "#/components/schemas/Commit"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/mutations/batch:
    post:
      summary: Commit mutations, each on its own, in order within a shard.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [mutations]
              properties:
                mutations: {type: array, maxItems: 10000, items: {$ref: "#/components/schemas/Mutation"}}
      responses:
        "200":
          description: A result for each mutation.
          content:
            application/json:
              schema:
                type: object
                properties:
                  results:
                    type: array
                    items: {oneOf: [{$ref: "#/components/schemas/Commit"}, {$ref: "#/components/schemas/Failure"}]}
        default: {$ref: "#/components/responses/Failure"}
  /v1/query:
    post:
      summary: Read a page of the rows that match. See queries.md.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Query"}}}
      responses:
        "200":
          description: The page.
          content: {application/json: {schema: {$ref: "#/components/schemas/Page"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/transactions/read:
    post:
      summary: Read inside a transaction. With neither get nor query, only try the ops. See transactions.md.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [transaction]
              properties:
                transaction: {type: string, description: "Random, and the same for all reads of one transaction."}
                shardKey: {type: string}
                beside: {type: string, description: "A table that the transaction has used, so that a mix of global and other tables is refused at once."}
                ops:
                  type: array
                  description: The writes that the read is to see. Inserts need an id, and a creationTime to keep theirs.
                  items: {$ref: "#/components/schemas/Op"}
                get:
                  type: object
                  required: [table, id]
                  properties: {table: {type: string}, id: {type: string}, includeDeleted: {type: boolean}}
                query: {$ref: "#/components/schemas/Query"}
      responses:
        "200":
          description: A doc, a page or a refusal. Documents are as they would be written, with placeholders and $literal.
          content:
            application/json:
              schema:
                type: object
                required: [reads]
                properties:
                  doc: {$ref: "#/components/schemas/Row"}
                  page: {type: array, items: {$ref: "#/components/schemas/Row"}}
                  next: {type: [string, "null"]}
                  refusal: {$ref: "#/components/schemas/Failure/properties/error"}
                  reads: {type: array, items: {type: string}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/tables/{table}/docs/{id}:
    get:
      summary: Read one document.
      parameters:
        - $ref: "#/components/parameters/table"
        - {name: id, in: path, required: true, schema: {type: string}, description: "Percent-encoded, slashes and dots included."}
        - $ref: "#/components/parameters/shardKey"
        - {name: includeDeleted, in: query, schema: {type: boolean}}
      responses:
        "200":
          description: The document.
          content: {application/json: {schema: {$ref: "#/components/schemas/Row"}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/tables/{table}/changes:
    get:
      summary: Read the rows that were last written after a cursor, in (_commitSeq, _id) order.
      parameters:
        - $ref: "#/components/parameters/table"
        - {name: shard, in: query, schema: {type: integer}, description: A sharded table needs this or shardKey.}
        - $ref: "#/components/parameters/shardKey"
        - {name: after, in: query, schema: {type: integer, default: 0}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 20000, default: 100}, description: Exceeded only to hold one commit whole.}
        - {name: waitMs, in: query, schema: {type: integer, maximum: 60000, default: 0}, description: How long to wait if there is no row.}
      responses:
        "200":
          description: A page that ends between commits.
          content:
            application/json:
              schema:
                type: object
                properties:
                  rows: {type: array, items: {$ref: "#/components/schemas/Row"}}
                  cursor: {type: integer, description: The next request's after.}
                  more: {type: boolean}
        default: {$ref: "#/components/responses/Failure"}
  /v1/tables/{table}/snapshot:
    get:
      summary: Read a page of one shard's live rows by shard key and _id, exactly as of one commit.
      parameters:
        - $ref: "#/components/parameters/table"
        - $ref: "#/components/parameters/shard"
        - $ref: "#/components/parameters/afterKey"
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 20000, default: 100}}
      responses:
        "200":
          description: A page. It may be empty and still have a next.
          content:
            application/json:
              schema:
                type: object
                properties:
                  rows: {type: array, items: {$ref: "#/components/schemas/Row"}}
                  commitSeq: {type: integer}
                  next: {type: [string, "null"]}
        default: {$ref: "#/components/responses/Failure"}
  /v1/tables/{table}/republish:
    post:
      summary: Write up to 1,000 of one shard's live rows again, unchanged, with the op read.
      parameters:
        - $ref: "#/components/parameters/table"
        - $ref: "#/components/parameters/shard"
        - $ref: "#/components/parameters/afterKey"
        - {name: missing, in: query, schema: {type: boolean}, description: Only rows with no _commitSeq.}
      responses:
        "200":
          description: Go on until next is null.
          content: {application/json: {schema: {type: object, properties: {rows: {type: integer}, next: {type: [string, "null"]}}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/watermark:
    get:
      summary: Have a shard promise that each commit after commitSeq has a timestamp above commitTs.
      parameters:
        - {name: shard, in: query, required: true, schema: {type: integer}}
        - {name: atLeast, in: query, schema: {type: string}, description: "A timestamp to reach, up to a second ahead of the clocks or as far as any shard has come. Without it, the promise is as of now."}
      responses:
        "200":
          description: The promise.
          content: {application/json: {schema: {type: object, properties: {shard: {type: integer}, commitSeq: {type: integer}, commitTs: {type: string}}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/holds:
    get:
      summary: Show how close consumer groups are to losing records of change topics.
      parameters:
        - {name: group, in: query, schema: {type: string}, description: The default is every group.}
      responses:
        "200":
          description: See retention.md.
          content:
            application/json:
              schema:
                type: object
                properties:
                  holds:
                    type: array
                    items:
                      type: object
                      properties:
                        group: {type: string}
                        topic: {type: string}
                        partition: {type: integer}
                        offset: {type: integer, description: -1 if the group has yet to commit one.}
                        lag: {type: integer, description: "The offsets from there to the end, less any that a restore passed over."}
                        state: {enum: [clear, holding, lapsed, overrun]}
                        heldBytes: {type: integer}
                        limitBytes: {type: integer}
                        lostInMs: {type: [integer, "null"], description: Null if time alone will not take the group's next record.}
        default: {$ref: "#/components/responses/Failure"}
  /v1/cluster:
    get:
      summary: Show the nodes and the data shards.
      responses:
        "200": {$ref: "#/components/responses/Cluster"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/nodes/{node}/drain:
    post:
      summary: Move a node's leaders and replicas to others. This and the five after it answer once the change is decided.
      parameters:
        - {name: node, in: path, required: true, schema: {type: integer}}
      responses:
        "200": {$ref: "#/components/responses/Cluster"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/nodes/{node}/resume:
    post:
      summary: Undo a drain, or a removal that is under way.
      parameters:
        - {name: node, in: path, required: true, schema: {type: integer}}
      responses:
        "200": {$ref: "#/components/responses/Cluster"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/nodes/{node}/remove:
    post:
      summary: Take a node out of the cluster for good.
      parameters:
        - {name: node, in: path, required: true, schema: {type: integer}}
      responses:
        "200": {$ref: "#/components/responses/Cluster"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/shards/{shard}/move:
    post:
      summary: Move a replica from one node to another.
      parameters:
        - {name: shard, in: path, required: true, schema: {type: integer}}
        - {name: from, in: query, required: true, schema: {type: integer}}
        - {name: to, in: query, required: true, schema: {type: integer}}
      responses:
        "200": {$ref: "#/components/responses/Cluster"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/shards/{shard}/lead:
    post:
      summary: Choose a shard's leader.
      parameters:
        - {name: shard, in: path, required: true, schema: {type: integer}}
        - {name: node, in: query, required: true, schema: {type: integer}}
      responses:
        "200": {$ref: "#/components/responses/Cluster"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/shards/{shard}/rebuild:
    post:
      summary: Have a node erase its replica and copy it anew.
      parameters:
        - {name: shard, in: path, required: true, schema: {type: integer}}
        - {name: node, in: query, required: true, schema: {type: integer}}
      responses:
        "200": {$ref: "#/components/responses/Cluster"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/shards/{shard}/check:
    post:
      summary: Compare the replicas by hash, at one entry of the log. Shard -1 is the metadata group.
      parameters:
        - {name: shard, in: path, required: true, schema: {type: integer}}
      responses:
        "200":
          description: A digest or an error for each voter.
          content:
            application/json:
              schema:
                type: object
                properties:
                  shard: {type: integer}
                  equal: {type: boolean}
                  replicas:
                    type: array
                    items: {type: object, properties: {node: {type: integer}, digest: {type: string}, error: {type: string}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/backup:
    get:
      summary: Stream a backup of the whole cluster at one instant.
      description: After a failure on the way, the connection is cut. Check the file with `seqstream backup verify`.
      responses:
        "200":
          description: The backup.
          content:
            application/octet-stream: {}
        default: {$ref: "#/components/responses/Failure"}
  /v1/replicas:
    get:
      summary: Show this node's own replicas. Shard -1 is the metadata group.
      parameters:
        - {name: digests, in: query, schema: {type: boolean}, description: Hash all that each replica holds.}
      responses:
        "200":
          description: The replicas.
          content:
            application/json:
              schema:
                type: object
                properties:
                  node: {type: integer}
                  replicas:
                    type: array
                    items:
                      type: object
                      properties:
                        shard: {type: integer}
                        leading: {type: boolean}
                        term: {type: integer}
                        applied: {type: integer}
                        commitSeq: {type: integer}
                        digest: {type: string}
        default: {$ref: "#/components/responses/Failure"}
  /v1/users:
    get:
      summary: List the users. Only an admin of the cluster sees more than itself.
      responses:
        "200":
          description: The users.
          content:
            application/json:
              schema:
                type: object
                properties:
                  enabled: {type: boolean, description: Whether callers must log in.}
                  you: {type: string}
                  users: {type: array, items: {$ref: "#/components/schemas/User"}}
        default: {$ref: "#/components/responses/Failure"}
    post:
      summary: Make a user. The first must be an admin, and turns authentication on.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name, password]
              properties: {name: {type: string}, password: {type: string, format: password}, admin: {type: boolean}}
      responses:
        "200": {$ref: "#/components/responses/User"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/users/{user}:
    delete:
      summary: Delete a user, with its tokens and grants.
      parameters: [{$ref: "#/components/parameters/user"}]
      responses:
        "200": {description: It is gone.}
        default: {$ref: "#/components/responses/Failure"}
  /v1/users/{user}/password:
    put:
      summary: Replace a user's password. Its tokens stay valid.
      parameters: [{$ref: "#/components/parameters/user"}]
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [password], properties: {password: {type: string, format: password}}}}}
      responses:
        "200": {$ref: "#/components/responses/User"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/users/{user}/tokens:
    post:
      summary: Make a token that has the user's rights.
      parameters: [{$ref: "#/components/parameters/user"}]
      responses:
        "200":
          description: The token, which is never shown again.
          content: {application/json: {schema: {type: object, properties: {id: {type: string}, token: {type: string}}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/users/{user}/tokens/{token}:
    delete:
      summary: Revoke a token.
      parameters:
        - {$ref: "#/components/parameters/user"}
        - {name: token, in: path, required: true, schema: {type: string}, description: The token's id.}
      responses:
        "200": {description: It is revoked.}
        default: {$ref: "#/components/responses/Failure"}
  /v1/grants:
    post:
      summary: Add grants, all or none.
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [grants], properties: {grants: {$ref: "#/components/schemas/Grants"}}}}}
      responses:
        "200": {$ref: "#/components/responses/Granted"}
        default: {$ref: "#/components/responses/Failure"}
  /v1/grants/revoke:
    post:
      summary: Revoke exactly these grants, all or none.
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [grants], properties: {grants: {$ref: "#/components/schemas/Grants"}}}}}
      responses:
        "200": {$ref: "#/components/responses/Granted"}
        default: {$ref: "#/components/responses/Failure"}
  /healthz:
    get:
      security: []
      summary: The process is alive.
      responses:
        "200": {description: It is.}
  /readyz:
    get:
      security: []
      summary: The node has joined and caught up, and every shard has a leader.
      responses:
        "200": {description: It has.}
        "503": {$ref: "#/components/responses/Failure"}
  /metrics:
    get:
      summary: Prometheus metrics.
      responses:
        "200": {description: The text format., content: {text/plain: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Failure"}
components:
  securitySchemes:
    basic: {type: http, scheme: basic}
    token: {type: http, scheme: bearer}
  parameters:
    user: {name: user, in: path, required: true, schema: {type: string}}
    table: {name: table, in: path, required: true, schema: {type: string}}
    shardKey: {name: shardKey, in: query, schema: {type: string}, description: Confines the request to this key's rows.}
    shard: {name: shard, in: query, schema: {type: integer}, description: A sharded table needs it.}
    afterKey: {name: after, in: query, schema: {type: string}, description: The next of the reply before.}
  responses:
    Cluster:
      description: The cluster as this node sees it.
      content:
        application/json:
          schema:
            type: object
            properties:
              id: {type: string}
              healthy: {type: boolean}
              problems: {type: array, items: {type: string}}
              format: {type: integer}
              nodes:
                type: array
                items:
                  type: object
                  properties:
                    id: {type: integer}
                    http: {type: string}
                    kafka: {type: string}
                    peer: {type: string}
                    zone: {type: string}
                    up: {type: boolean}
                    state: {enum: [active, draining, leaving]}
                    release: {type: string}
                    format: {type: integer}
              shards: {type: array, items: {$ref: "#/components/schemas/Shard"}}
              metadata: {$ref: "#/components/schemas/Shard"}
    Failure:
      description: See the errors in documents.md.
      content: {application/json: {schema: {$ref: "#/components/schemas/Failure"}}}
    User:
      description: The user.
      content: {application/json: {schema: {$ref: "#/components/schemas/User"}}}
    Granted:
      description: The grants that were added or revoked. The others made no difference.
      content: {application/json: {schema: {type: object, properties: {changed: {$ref: "#/components/schemas/Grants"}}}}}
    AppliedSchema:
      description: A version of the schema.
      content:
        application/json:
          schema:
            type: object
            properties:
              version: {type: integer}
              schema: {$ref: "#/components/schemas/Schema"}
              warnings:
                type: array
                items:
                  type: object
                  properties: {code: {type: string}, table: {type: string}, message: {type: string}}
              change:
                type: object
                description: Present while the next version is being applied.
                properties:
                  version: {type: integer}
                  indexes: {type: array, items: {type: string}}
                  rows: {type: integer, description: Checked and indexed so far.}
                  shardsDone: {type: integer}
                  shards: {type: integer}
  schemas:
    User:
      type: object
      properties:
        name: {type: string}
        tokens: {type: array, items: {type: object, properties: {id: {type: string}, created: {type: string, format: date-time}}}}
        grants: {$ref: "#/components/schemas/Grants"}
    Grants:
      type: array
      items:
        type: object
        required: [user, level, kind]
        properties:
          user: {type: string}
          level: {enum: [read, write, admin]}
          kind: {enum: [table, topic, group, cluster]}
          name: {type: string}
          prefix: {type: boolean, description: Cover every name that starts with this one.}
    Shard:
      type: object
      properties:
        id: {type: integer}
        leader: {type: integer, description: 0 during an election.}
        preferredLeader: {type: integer, description: 0 for any.}
        replicas: {type: array, items: {type: integer}, description: The nodes with a vote.}
        joining:
          type: array
          items:
            type: object
            properties: {node: {type: integer}, sentBytes: {type: integer}, totalBytes: {type: integer}, entriesBehind: {type: integer}}
        leaving: {type: array, items: {type: integer}}
        commitSeq: {type: integer}
    Schema:
      type: object
      description: See schema.md.
      allOf: [{$ref: "#/components/schemas/Retention"}]
      properties:
        commitsTopic: {type: boolean}
        tables:
          type: object
          additionalProperties:
            type: object
            allOf: [{$ref: "#/components/schemas/Retention"}]
            properties:
              fields: {type: object}
              shardBy: {type: string}
              global: {type: boolean}
              commitOrdered: {type: boolean}
              softDelete: {type: boolean}
              appendOnly: {type: boolean}
              compact: {type: boolean}
              debezium: {oneOf: [{type: boolean}, {type: object, properties: {schema: {type: boolean}}}]}
              indexes:
                type: object
                additionalProperties:
                  oneOf:
                    - {type: array, items: {type: string}}
                    - {type: object, properties: {fields: {type: array, items: {type: string}}, unique: {type: boolean}}}
        events: {type: object, additionalProperties: {$ref: "#/components/schemas/Retention"}}
    Retention:
      type: object
      description: See retention.md.
      properties:
        retention: {type: string}
        maxRetention: {type: string}
        holdBytes: {type: string}
        holdFor: {type: string}
        onOverrun: {enum: [fail, reset]}
    Mutation:
      type: object
      required: [ops]
      properties:
        shardKey: {type: string}
        idempotencyKey: {type: string}
        session:
          type: object
          description: >-
            Makes retries safe with one stored outcome for each session. The id is
            random, a session has one mutation outstanding, and seq rises with each.
          properties: {id: {type: string}, seq: {type: integer}}
        reads: {type: array, items: {type: string}, description: "The tokens of a transaction's reads. With it, ops may be empty."}
        ops: {type: array, maxItems: 10000, items: {$ref: "#/components/schemas/Op"}}
        return: {description: Any value. It comes back with placeholders resolved.}
    Op:
      type: object
      required: [op]
      properties:
        op: {enum: [insert, patch, replace, upsert, delete, purge, publish]}
        table: {type: string}
        id: {type: string}
        doc: {type: object}
        if: {$ref: "#/components/schemas/Where"}
        inc: {type: object, additionalProperties: {type: number}}
        unset: {type: array, items: {type: string}}
        creationTime: {type: number}
        topic: {type: string}
        key: {type: string}
        value: {description: Any value. Null makes a tombstone.}
        headers: {type: object, additionalProperties: {type: string}}
    Where:
      type: object
      description: "Each other key is a field, with a value or an object of eq, ne, gt, gte, lt, lte and in."
      properties:
        AND: {type: array, items: {$ref: "#/components/schemas/Where"}}
        OR: {type: array, items: {$ref: "#/components/schemas/Where"}}
    Query:
      type: object
      required: [table]
      properties:
        table: {type: string}
        shardKey: {type: string}
        shard: {type: integer}
        where: {$ref: "#/components/schemas/Where"}
        orderBy: {type: array, maxItems: 16, items: {type: object, additionalProperties: {enum: [asc, desc]}}}
        limit: {type: integer, minimum: 1, maximum: 20000, default: 100}
        cursor: {type: string}
        includeDeleted: {type: boolean}
        acrossShards: {type: boolean}
        explain: {type: boolean}
    Page:
      type: object
      required: [page, next]
      properties:
        page: {type: array, items: {$ref: "#/components/schemas/Row"}}
        next: {type: [string, "null"]}
        explain:
          type: array
          items:
            type: object
            properties:
              shard: {type: integer}
              index: {type: string, description: "A declared one, _commitSeq, or _id for the rows themselves."}
              ranges: {type: integer}
              scan: {type: boolean, description: No index narrowed the rows.}
              sort: {type: boolean, description: No index had their order.}
              rowsRead: {type: integer}
              suggestedIndex: {type: array, items: {type: string}}
    Commit:
      type: object
      required: [shard, commitSeq, commitTs, ids]
      properties:
        shard: {type: integer, description: -1 for global tables.}
        commitSeq: {type: [integer, "null"]}
        commitTs: {type: string, description: "Nanoseconds since 1970, in decimal."}
        ids: {type: array, items: {type: [string, "null"]}}
        return: {}
        replayed: {type: boolean, description: An earlier attempt made this commit.}
    Row:
      type: object
      required: [_id, _creationTime]
      properties:
        _id: {type: string}
        _creationTime: {type: number}
        _commitSeq: {type: integer}
        _deletedAt: {type: string}
    Failure:
      type: object
      required: [error]
      properties:
        error:
          type: object
          properties:
            code:
              enum: [invalid, cross_shard, shard_required, not_found, exists, condition_failed, conflict,
                idempotency_mismatch, cursor_lost, too_large, unauthenticated, forbidden, overloaded, disk_full, unavailable, outcome_unknown, internal]
            message: {type: string}
