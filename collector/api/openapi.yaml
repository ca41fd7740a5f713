openapi: 3.1.0
info:
  title: lockstep collector
  version: "1"
  description: >-
    Members ending in `_ns` are nanoseconds, and points in time count from 1970. A share runs from 0
    to 1. What is unknown is null. Later releases add members and parameters, and rename none.
    Remarks on coverage and losses come as percent-encoded `Lockstep-Note` headers.
security: [{}, {token: []}]

paths:
  /:
    get: &file
      summary: A file of the web page. It needs no token.
      security: []
      responses: {"200": {description: The file, content: {text/*: {}}}}
  /app.js: {get: *file}
  /app.css: {get: *file}
  /api/v1/openapi.json:
    get:
      summary: This description. It needs no token.
      security: []
      responses: {"200": {description: OpenAPI 3.1, content: {application/json: {schema: {type: object}}}}}
  /api/v1/health:
    get:
      summary: The collector's version and state
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Health'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/jobs:
    get:
      summary: Every job, the latest first
      responses:
        '200': {description: OK, content: {application/json: {schema: {type: array, items: {$ref: '#/components/schemas/Job'}}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/job:
    get:
      summary: One job
      parameters:
        - {$ref: '#/components/parameters/job'}
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Job'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/fleet:
    get:
      summary: Every job in a few figures, by wasted GPUs
      parameters:
        - {name: period, in: query, description: How much of each job's latest data to read; `60s` by default, schema: {type: string}}
        - {name: ended, in: query, description: 'How many ended jobs to measure, the latest first; 20 by default', schema: {type: integer}}
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Fleet'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/nodes:
    get:
      summary: The nodes that sent a heartbeat within a day
      responses:
        '200': {description: OK, content: {application/json: {schema: {type: array, items: {$ref: '#/components/schemas/Node'}}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/findings:
    get:
      summary: Stored findings, the latest first
      parameters:
        - {$ref: '#/components/parameters/job'}
        - {$ref: '#/components/parameters/from'}
        - {$ref: '#/components/parameters/to'}
        - {name: open, in: query, description: 'Only open ones, or only closed ones', schema: {type: boolean}}
        - {name: limit, in: query, description: 1000 by default, schema: {type: integer}}
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Findings'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/report:
    get:
      summary: Where a job's time goes, and what is wrong
      parameters:
        - {$ref: '#/components/parameters/job'}
        - {$ref: '#/components/parameters/capture'}
        - {$ref: '#/components/parameters/from'}
        - {$ref: '#/components/parameters/to'}
        - {$ref: '#/components/parameters/always-on'}
        - {$ref: '#/components/parameters/top'}
        - {name: format, in: query, description: '`json` by default', schema: {type: string, enum: [json, text]}}
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Report'}}, text/plain: {}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/report/html:
    get:
      summary: The report as one self-contained page
      parameters:
        - {$ref: '#/components/parameters/job'}
        - {$ref: '#/components/parameters/capture'}
        - {$ref: '#/components/parameters/from'}
        - {$ref: '#/components/parameters/to'}
        - {$ref: '#/components/parameters/always-on'}
        - {$ref: '#/components/parameters/top'}
      responses:
        '200': {description: OK, content: {text/html: {}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/series:
    get:
      summary: Always-on data by time and by rank
      parameters:
        - {$ref: '#/components/parameters/job'}
        - {$ref: '#/components/parameters/from'}
        - {$ref: '#/components/parameters/to'}
        - {name: first-rank, in: query, description: The lowest rank that gets a row, schema: {type: integer}}
        - {name: last-rank, in: query, description: The highest, schema: {type: integer}}
        - {name: rows, in: query, description: At most this many; 64 by default, schema: {type: integer}}
        - {name: columns, in: query, description: About this many at most; 120 by default, schema: {type: integer}}
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Series'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/flame:
    get:
      summary: A profile as a tree, alone or against another
      parameters:
        - {$ref: '#/components/parameters/job'}
        - {$ref: '#/components/parameters/type'}
        - {$ref: '#/components/parameters/rank'}
        - {$ref: '#/components/parameters/node'}
        - {$ref: '#/components/parameters/action'}
        - {$ref: '#/components/parameters/capture'}
        - {$ref: '#/components/parameters/from'}
        - {$ref: '#/components/parameters/to'}
        - {$ref: '#/components/parameters/by'}
        - {$ref: '#/components/parameters/python-only'}
        - {$ref: '#/components/parameters/group-unnamed'}
        - {$ref: '#/components/parameters/vs-job'}
        - {$ref: '#/components/parameters/vs-rank'}
        - {$ref: '#/components/parameters/vs-node'}
        - {$ref: '#/components/parameters/vs-action'}
        - {$ref: '#/components/parameters/vs-capture'}
        - {$ref: '#/components/parameters/vs-from'}
        - {$ref: '#/components/parameters/vs-to'}
        - {name: vs-peers, in: query, description: Compare `rank` with all other ranks, schema: {type: boolean}}
        - {name: max-nodes, in: query, description: Fold all but the widest; a million by default, schema: {type: integer}}
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Flame'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/profile:
    get:
      summary: A profile in one of the formats of docs/reference/profiles.md
      parameters:
        - {$ref: '#/components/parameters/job'}
        - {$ref: '#/components/parameters/type'}
        - {$ref: '#/components/parameters/rank'}
        - {$ref: '#/components/parameters/node'}
        - {$ref: '#/components/parameters/action'}
        - {$ref: '#/components/parameters/capture'}
        - {$ref: '#/components/parameters/from'}
        - {$ref: '#/components/parameters/to'}
        - {$ref: '#/components/parameters/by'}
        - {$ref: '#/components/parameters/python-only'}
        - {$ref: '#/components/parameters/group-unnamed'}
        - {name: limit, in: query, description: 'Rows of a text table, or a fraction of them', schema: {type: string}}
        - {name: format, in: query, description: '`text` by default', schema: {type: string, enum: [text, collapsed, svg, kernels, kernels-json, pprof, pstats]}}
      responses:
        '200': {description: OK, content: {application/json: {schema: {type: object, additionalProperties: {}}}, text/plain: {}, image/svg+xml: {}, application/octet-stream: {}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/diff:
    get:
      summary: Two profiles compared
      parameters:
        - {$ref: '#/components/parameters/job'}
        - {$ref: '#/components/parameters/type'}
        - {$ref: '#/components/parameters/rank'}
        - {$ref: '#/components/parameters/node'}
        - {$ref: '#/components/parameters/action'}
        - {$ref: '#/components/parameters/capture'}
        - {$ref: '#/components/parameters/from'}
        - {$ref: '#/components/parameters/to'}
        - {$ref: '#/components/parameters/by'}
        - {$ref: '#/components/parameters/python-only'}
        - {$ref: '#/components/parameters/group-unnamed'}
        - {$ref: '#/components/parameters/vs-job'}
        - {$ref: '#/components/parameters/vs-rank'}
        - {$ref: '#/components/parameters/vs-node'}
        - {$ref: '#/components/parameters/vs-action'}
        - {$ref: '#/components/parameters/vs-capture'}
        - {$ref: '#/components/parameters/vs-from'}
        - {$ref: '#/components/parameters/vs-to'}
        - {name: limit, in: query, description: 'Rows of a text table, or a fraction of them', schema: {type: string}}
        - {name: format, in: query, description: '`text` by default', schema: {type: string, enum: [text, collapsed, svg]}}
      responses:
        '200': {description: OK, content: {text/plain: {}, image/svg+xml: {}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/devices:
    get:
      summary: The state of a job's GPUs; docs/reference/gpu.md has the members
      parameters:
        - {$ref: '#/components/parameters/job'}
        - {$ref: '#/components/parameters/rank'}
        - {$ref: '#/components/parameters/node'}
        - {$ref: '#/components/parameters/from'}
        - {$ref: '#/components/parameters/to'}
      responses:
        '200': {description: OK, content: {application/json: {schema: {}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/timeline:
    get:
      summary: Some ranks' tracks over a stretch of a capture
      parameters:
        - {$ref: '#/components/parameters/job'}
        - {$ref: '#/components/parameters/capture'}
        - {$ref: '#/components/parameters/python-only'}
        - {$ref: '#/components/parameters/group-unnamed'}
        - {name: ranks, in: query, description: 'Up to 64, such as `0,4-7`; the first 8 by default', schema: {type: string}}
        - {name: host, in: query, description: 'Add operators, driver calls, waits and helper processes', schema: {type: boolean}}
        - {name: from-ns, in: query, description: From the capture's start, schema: {type: integer}}
        - {name: to-ns, in: query, description: Likewise, schema: {type: integer}}
        - {name: max-slices, in: query, description: Merge all but the longest; 50000 by default, schema: {type: integer}}
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Timeline'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/trace:
    get:
      summary: A capture as one trace
      parameters:
        - {$ref: '#/components/parameters/job'}
        - {$ref: '#/components/parameters/capture'}
        - {$ref: '#/components/parameters/rank'}
        - {$ref: '#/components/parameters/python-only'}
        - {$ref: '#/components/parameters/group-unnamed'}
        - {$ref: '#/components/parameters/own-clocks'}
        - {name: format, in: query, description: '`chrome` by default', schema: {type: string, enum: [chrome, perfetto]}}
        - {name: gzip, in: query, description: Compress it, schema: {type: boolean}}
      responses:
        '200': {description: OK, content: {application/json: {schema: {type: object, additionalProperties: {}}}, application/gzip: {}, application/octet-stream: {}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/trace/ranks:
    get:
      summary: A capture as a stream of one file for each rank, which `lockstep trace --per-rank` unpacks
      parameters:
        - {$ref: '#/components/parameters/job'}
        - {$ref: '#/components/parameters/capture'}
        - {$ref: '#/components/parameters/rank'}
        - {$ref: '#/components/parameters/python-only'}
        - {$ref: '#/components/parameters/group-unnamed'}
        - {$ref: '#/components/parameters/own-clocks'}
        - {name: format, in: query, description: '`chrome` by default', schema: {type: string, enum: [chrome, perfetto]}}
      responses:
        '200': {description: OK, content: {application/octet-stream: {}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/trace/summary:
    get:
      summary: A trace's `lockstep` member
      parameters:
        - {$ref: '#/components/parameters/job'}
        - {$ref: '#/components/parameters/capture'}
        - {$ref: '#/components/parameters/rank'}
        - {$ref: '#/components/parameters/python-only'}
        - {$ref: '#/components/parameters/group-unnamed'}
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/TraceSummary'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/stacks:
    get:
      summary: A thread dump
      parameters:
        - {$ref: '#/components/parameters/job'}
        - {$ref: '#/components/parameters/capture'}
        - {$ref: '#/components/parameters/rank'}
        - {$ref: '#/components/parameters/python-only'}
        - {$ref: '#/components/parameters/group-unnamed'}
        - {name: format, in: query, description: '`text` by default', schema: {type: string, enum: [text, json]}}
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/ThreadDump'}}, text/plain: {}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/captures:
    get:
      summary: The latest 100 captures, without their nodes
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Captures'}}}}
        default: {$ref: '#/components/responses/Failure'}
    post:
      summary: Start, stop, pause or resume a capture, dump threads, or set a mode
      requestBody: {required: true, content: {application/json: {schema: {$ref: '#/components/schemas/Request'}}}}
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Receipt'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/capture:
    get:
      summary: One capture, with each node's status
      parameters:
        - {$ref: '#/components/parameters/job'}
        - {name: id, in: query, description: The capture's id, schema: {type: string}}
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Capture'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/mode:
    get:
      summary: Each node's answer to a `mode` request
      parameters:
        - {name: id, in: query, description: The request's id, schema: {type: string}}
      responses:
        '200': {description: OK, content: {application/json: {schema: {type: array, items: {type: object, additionalProperties: {}}}}}}
        default: {$ref: '#/components/responses/Failure'}

components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: Needed if the collector has `--tokens`. GET takes the right `read`, and POST `capture`.
  responses:
    Failure: {description: A 4xx or 5xx status, content: {application/json: {schema: {$ref: '#/components/schemas/Error'}}}}
  parameters:
    job: {name: job, in: query, description: The job's name, schema: {type: string}}
    rank: {name: rank, in: query, description: 'Only this rank, with its helpers', schema: {type: integer}}
    node: {name: node, in: query, description: Only this node, schema: {type: string}}
    action: {name: action, in: query, description: Only this named action, schema: {type: string}}
    capture: {name: capture, in: query, description: A capture's id, schema: {type: string}}
    from: {name: from, in: query, description: 'Only windows that end after this: `now`, `-5m`, Unix seconds or RFC 3339', schema: {type: string}}
    to: {name: to, in: query, description: Only windows that start before this, schema: {type: string}}
    type: {name: type, in: query, description: What to add up; `cpu` by default, schema: {type: string, enum: [cpu, offcpu, gpu, launch, sync]}}
    by: {name: by, in: query, description: What a Python frame is; `line` by default, schema: {type: string, enum: [line, function]}}
    python-only: {name: python-only, in: query, description: Drop native and kernel frames, schema: {type: boolean}}
    group-unnamed: {name: group-unnamed, in: query, description: Make one frame of a run of unnamed ones, schema: {type: boolean}}
    own-clocks: {name: own-clocks, in: query, description: Leave each node's times by its own clock, schema: {type: boolean}}
    always-on: {name: always-on, in: query, description: Read always-on data even if there is a capture, schema: {type: boolean}}
    top: {name: top, in: query, description: Rows of each table, schema: {type: integer}}
    vs-job: {name: vs-job, in: query, description: The other side's `job`, schema: {type: string}}
    vs-rank: {name: vs-rank, in: query, description: The other side's `rank`, schema: {type: integer}}
    vs-node: {name: vs-node, in: query, description: The other side's `node`, schema: {type: string}}
    vs-action: {name: vs-action, in: query, description: The other side's `action`, schema: {type: string}}
    vs-capture: {name: vs-capture, in: query, description: The other side's `capture`, schema: {type: string}}
    vs-from: {name: vs-from, in: query, description: The other side's `from`, schema: {type: string}}
    vs-to: {name: vs-to, in: query, description: The other side's `to`, schema: {type: string}}
  schemas:
    Error:
      type: object
      required: [error]
      properties:
        error: {type: string, description: The cause and the remedy}
    Health:
      type: object
      required: [version, store_version, time_ns, set_aside]
      properties:
        version: {type: string}
        store_version: {type: integer}
        time_ns: {type: integer}
        set_aside: {type: array, items: {$ref: '#/components/schemas/SetAside'}}
    SetAside:
      description: Messages that could not be decoded
      type: object
      required: [reason, origin, count]
      properties:
        reason: {type: string}
        origin: {type: string}
        count: {type: integer}
    Job:
      type: object
      required: [name, start_ns, end_ns, samples, world_size, nodes, ranks, placement, captures, losses, gaps, overhead, findings]
      properties:
        name: {type: string}
        start_ns: {type: integer}
        end_ns: {type: integer}
        imported_ns: {type: [integer, 'null']}
        samples: {type: integer}
        world_size: {type: integer}
        rolled_up_ns: {type: integer, description: "Windows before this were merged; 0 if none were."}
        deleted_ns: {type: integer, description: "Windows before this were deleted; 0 if none were."}
        nodes: {type: array, items: {type: string}}
        ranks: {type: array, items: {type: integer}}
        placement: {type: array, items: {$ref: '#/components/schemas/Placement'}}
        captures: {type: array, items: {$ref: '#/components/schemas/StoredCapture'}}
        losses: {type: array, items: {$ref: '#/components/schemas/Loss'}}
        gaps: {type: array, items: {$ref: '#/components/schemas/Gap'}}
        overhead: {oneOf: [{$ref: '#/components/schemas/Overhead'}, {type: 'null'}]}
        findings: {type: array, items: {$ref: '#/components/schemas/Finding'}, description: The open ones}
    Placement:
      type: object
      required: [rank, node]
      properties:
        rank: {type: integer}
        node: {type: string}
        pod: {type: [string, 'null']}
        namespace: {type: [string, 'null']}
    StoredCapture:
      type: object
      required: [id, start_ns, end_ns, events, nodes, complete, dump, automatic]
      properties:
        id: {type: string}
        start_ns: {type: integer}
        end_ns: {type: integer}
        events: {type: integer}
        nodes: {type: integer}
        complete: {type: boolean}
        dump: {type: boolean}
        automatic: {type: boolean}
    Loss:
      type: object
      required: [name, count, unknown, node_wide, text]
      properties:
        name: {type: string}
        count: {type: integer}
        unknown: {type: boolean, description: 'Some source could not count, so `count` is a lower bound'}
        node_wide: {type: boolean}
        text: {type: string}
    Gap:
      description: Messages that an agent numbered and the store lacks
      type: object
      required: [node, first_sequence, last_sequence]
      properties:
        node: {type: string}
        first_sequence: {type: integer}
        last_sequence: {type: integer}
    Overhead:
      type: object
      required: [percent, observed_ns, sources]
      properties:
        percent: {type: number}
        observed_ns: {type: number}
        sources: {type: object, additionalProperties: {$ref: '#/components/schemas/OverheadSource'}}
    OverheadSource:
      type: object
      required: [percent, busiest_thread_ns, all_threads_ns]
      properties:
        percent: {type: number}
        busiest_thread_ns: {type: number}
        all_threads_ns: {type: number}
    Finding:
      description: The optional members belong to one that a collector has stored
      type: object
      required: [kind, cause, ranks, nodes, summary, evidence, cost, where, start_ns, end_ns]
      properties:
        kind: {type: string}
        cause: {type: string}
        ranks: {type: array, items: {type: integer}}
        nodes: {type: array, items: {type: string}}
        summary: {type: string}
        evidence: {type: array, items: {type: string}}
        cost: {oneOf: [{$ref: '#/components/schemas/Cost'}, {type: 'null'}]}
        where: {oneOf: [{$ref: '#/components/schemas/Place'}, {type: 'null'}]}
        start_ns: {type: integer}
        end_ns: {type: integer}
        id: {type: string}
        job: {type: string}
        open: {type: boolean}
        closed: {type: [string, 'null']}
        first_seen_ns: {type: integer}
        last_seen_ns: {type: integer}
        capture: {type: [string, 'null']}
        dump: {type: [string, 'null']}
    Cost:
      type: object
      required: [percent]
      properties:
        percent: {type: number}
    Place:
      type: object
      required: [function, file, line, kernel]
      properties:
        function: {type: [string, 'null']}
        file: {type: [string, 'null']}
        line: {type: [integer, 'null']}
        kernel: {type: [string, 'null']}
    Findings:
      type: object
      required: [findings]
      properties:
        findings: {type: array, items: {$ref: '#/components/schemas/Finding'}}
    Fleet:
      type: object
      required: [time_ns, period_ns, jobs]
      properties:
        time_ns: {type: integer}
        period_ns: {type: integer}
        jobs: {type: array, items: {$ref: '#/components/schemas/FleetJob'}, description: 'Those that run come first, and then those that waste the most'}
    FleetJob:
      type: object
      required: [name, running, imported, start_ns, end_ns, ranks, nodes, captures, gpus, measured, step_ns, idle, wasted_gpus, overhead, coverage, losses, findings]
      properties:
        name: {type: string}
        running: {type: boolean, description: It sent data within the last minute}
        imported: {type: boolean}
        start_ns: {type: integer}
        end_ns: {type: integer}
        ranks: {type: integer}
        nodes: {type: integer}
        captures: {type: integer}
        gpus: {type: integer}
        measured: {type: boolean, description: Whether always-on data of its last period was read}
        step_ns: {type: [number, 'null']}
        idle: {type: [number, 'null']}
        wasted_gpus: {type: [number, 'null'], description: GPUs times the larger of the idle share and the highest cost of an open finding}
        overhead: {type: [number, 'null']}
        coverage: {type: [number, 'null'], description: The share of the time for which the GPU was traced}
        losses: {type: integer, description: How many kinds of loss and gaps the period has}
        findings: {type: array, items: {$ref: '#/components/schemas/Finding'}}
    Node:
      type: object
      required: [node, state, seen, release, gpu, jobs, abilities, losses]
      properties:
        node: {type: string}
        state: {type: string, enum: [alive, silent, stopped]}
        seen: {type: string}
        release: {type: string}
        gpu: {type: boolean}
        jobs: {type: object, additionalProperties: {type: array, items: {type: integer}}}
        abilities: {type: object, additionalProperties: {type: boolean}, description: Empty for an agent that does not report them}
        losses: {type: array, items: {$ref: '#/components/schemas/Loss'}, description: 'Of the last hour, whatever the job'}
    Series:
      type: object
      required: [job, rows, columns, ranks]
      properties:
        job: {type: string}
        rows: {type: array, items: {$ref: '#/components/schemas/HeatRow'}}
        columns: {type: array, items: {$ref: '#/components/schemas/HeatColumn'}}
        ranks: {type: array, items: {$ref: '#/components/schemas/RankShares'}}
    HeatRow:
      description: Both are -1 in a job without ranks
      type: object
      required: [first_rank, last_rank]
      properties:
        first_rank: {type: integer}
        last_rank: {type: integer}
    HeatColumn:
      type: object
      required: [start_ns, end_ns, metrics]
      properties:
        start_ns: {type: integer}
        end_ns: {type: integer}
        metrics: {type: object, additionalProperties: {$ref: '#/components/schemas/HeatCells'}, description: 'Those known of gpu_work, host_work, step_ns, compute, idle and cpu'}
    HeatCells:
      type: object
      required: [least, median, most, values, ranks]
      properties:
        least: {type: number}
        median: {type: number, description: 'Like `least` and `most`, over all of the job''s ranks'}
        most: {type: number}
        values: {type: array, items: {type: [number, 'null']}, description: 'For each row, the highest of its ranks'}
        ranks: {type: array, items: {type: integer}, description: 'For each row, the rank with that value, or -1'}
    RankShares:
      type: object
      required: [rank, node, step_ns, compute, communication, copy, idle, host_work, peer_wait, device_wait, coverage]
      properties:
        rank: {type: [integer, 'null']}
        node: {type: string}
        step_ns: {type: [number, 'null']}
        compute: {type: [number, 'null']}
        communication: {type: [number, 'null']}
        copy: {type: [number, 'null']}
        idle: {type: [number, 'null']}
        host_work: {type: [number, 'null']}
        peer_wait: {type: [number, 'null']}
        device_wait: {type: [number, 'null']}
        coverage: {type: [number, 'null']}
    Flame:
      description: A tree in columns. Each node is followed by its descendants.
      type: object
      required: [job, type, unit, subject, base, peers, folded, names, kinds, name, depth, self]
      properties:
        job: {type: string}
        type: {type: string}
        unit: {type: string, enum: [samples, launches, ns]}
        subject: {$ref: '#/components/schemas/FlameSide'}
        base: {oneOf: [{$ref: '#/components/schemas/FlameSide'}, {type: 'null'}]}
        peers: {type: integer}
        folded: {type: [number, 'null'], description: 'The value under `[smaller frames]`, which stands for nodes beyond `max-nodes`'}
        names: {type: array, items: {type: string}}
        kinds: {type: array, items: {$ref: '#/components/schemas/FrameKind'}, description: For each of `names`}
        name: {type: array, items: {type: integer}, description: 'For each node, an index into `names`'}
        depth: {type: array, items: {type: integer}, description: For each node; threads have 0}
        self: {type: array, items: {type: integer}, description: 'For each node, the value of the stacks that end there'}
        base_self: {type: array, items: {type: integer}}
    FlameSide:
      type: object
      required: [total, start_ns, end_ns, coverage, truncated]
      properties:
        total: {type: [number, 'null']}
        start_ns: {type: integer}
        end_ns: {type: integer}
        coverage: {type: [number, 'null']}
        truncated: {type: [number, 'null']}
    FrameKind:
      type: string
      enum: [thread, native, kernel, python, generated, mark]
    Timeline:
      description: Other times count from `start_ns`
      type: object
      required: [job, capture, start_ns, length_ns, from_ns, to_ns, ranks, merged, summary, tracks, slices, stacks, texts]
      properties:
        job: {type: string}
        capture: {type: string}
        start_ns: {type: integer}
        length_ns: {type: integer}
        from_ns: {type: integer}
        to_ns: {type: integer}
        ranks: {type: array, items: {type: integer}, description: All of the capture's}
        merged: {type: integer, description: 'How many events are too short to be among `slices`, and count in their track''s `busy`'}
        summary: {$ref: '#/components/schemas/TraceSummary'}
        tracks: {type: array, items: {$ref: '#/components/schemas/Track'}}
        slices: {type: array, items: {type: array, items: {type: integer}}, description: 'Each is [track number, start, duration, name, category, stack, bytes]. Name and category
            index `texts`.'}
        stacks: {type: array, items: {type: array, items: {type: integer}}, description: 'Indexes into `texts`, root first'}
        texts: {type: array, items: {type: string}}
    Track:
      type: object
      required: [number, rank, helper, node, process, pid, kind, device, id, thread, busy]
      properties:
        number: {type: integer}
        rank: {type: [integer, 'null']}
        helper: {type: boolean}
        node: {type: string}
        process: {type: string}
        pid: {type: integer}
        kind: {type: string, enum: [steps, actions, stream, collectives, samples, thread, waits]}
        device: {type: integer}
        id: {type: integer, description: Of the stream or the thread}
        thread: {type: string}
        busy: {type: [array, 'null'], items: {type: integer}, description: Percentages for equal parts of the time from `from_ns` to `to_ns`}
    TraceSummary:
      type: object
      required: [version, job, capture, start_ns, end_ns, partial, metadata, warnings, losses, broken_invariants, absent_ranks]
      properties:
        version: {type: integer}
        job: {type: string}
        capture: {type: string}
        start_ns: {type: integer}
        end_ns: {type: integer}
        partial: {type: boolean}
        metadata: {type: object, additionalProperties: {}}
        warnings: {type: array, items: {type: string}}
        losses: {type: array, items: {$ref: '#/components/schemas/TraceLoss'}}
        broken_invariants: {type: array, items: {$ref: '#/components/schemas/Breach'}}
        absent_ranks: {type: array, items: {type: integer}}
        processes: {type: array, items: {type: object, additionalProperties: {}}}
        clocks: {}
    TraceLoss:
      type: object
      required: [name, count, unknown, node_wide, description]
      properties:
        name: {type: string}
        count: {type: [integer, 'null']}
        unknown: {type: boolean}
        node_wide: {type: boolean}
        description: {type: string}
        at_least: {type: integer}
    Breach:
      type: object
      required: [kind, node, rank, count, message]
      properties:
        kind: {type: string}
        node: {type: [string, 'null']}
        rank: {type: [integer, 'null']}
        count: {type: integer}
        message: {type: string}
    ThreadDump:
      type: object
      required: [version, job, capture, groups]
      properties:
        version: {type: integer}
        job: {type: string}
        capture: {type: string}
        groups: {type: array, items: {$ref: '#/components/schemas/ThreadGroup'}}
    ThreadGroup:
      type: object
      required: [state, ranks, threads, frames]
      properties:
        state: {type: string}
        ranks: {type: array, items: {type: integer}}
        threads: {type: array, items: {$ref: '#/components/schemas/DumpedThread'}}
        frames: {type: array, items: {type: string}, description: Root first}
    DumpedThread:
      type: object
      required: [rank, helper, node, pid, tid, name, time_ns]
      properties:
        rank: {type: [integer, 'null']}
        helper: {type: boolean}
        node: {type: string}
        pid: {type: integer}
        tid: {type: integer}
        name: {type: string}
        time_ns: {type: integer}
    Report:
      type: object
      required: [version, job, source, capture, start_ns, end_ns, world_size, coverage, verdict, findings, steps, ranks, idle, kernels, collectives, losses, notes]
      properties:
        version: {type: integer}
        job: {type: string}
        source: {type: string, enum: [import, capture, always_on]}
        capture: {type: [string, 'null']}
        start_ns: {type: integer}
        end_ns: {type: integer}
        world_size: {type: [integer, 'null']}
        coverage: {$ref: '#/components/schemas/Coverage'}
        verdict: {$ref: '#/components/schemas/Verdict'}
        findings: {type: array, items: {$ref: '#/components/schemas/Finding'}}
        steps: {$ref: '#/components/schemas/Steps'}
        ranks: {type: array, items: {$ref: '#/components/schemas/RankReport'}}
        idle: {type: array, items: {$ref: '#/components/schemas/IdleCause'}}
        kernels: {type: array, items: {$ref: '#/components/schemas/Kernel'}}
        host: {type: array, items: {type: object, additionalProperties: {}}}
        collectives: {type: array, items: {$ref: '#/components/schemas/Collective'}}
        losses: {type: array, items: {$ref: '#/components/schemas/Loss'}}
        notes: {type: array, items: {type: string}}
    Coverage:
      type: object
      required: [ranks, gpu_percent, text]
      properties:
        ranks: {type: integer}
        gpu_percent: {type: [number, 'null']}
        text: {type: string}
    Verdict:
      type: object
      required: [state, reason]
      properties:
        state: {type: string, enum: [healthy, findings, too_little_evidence]}
        reason: {type: string}
    Steps:
      type: object
      required: [count, median_us, min_us, max_us]
      properties:
        count: {type: number}
        median_us: {type: [number, 'null']}
        min_us: {type: [number, 'null']}
        max_us: {type: [number, 'null']}
        items: {type: array, items: {$ref: '#/components/schemas/Step'}}
    Step:
      type: object
      required: [median_us, min_us, max_us, slowest_rank]
      properties:
        step: {type: integer}
        end_ns: {type: integer, description: 'Of a window of always-on data, in place of the step'}
        median_us: {type: number}
        min_us: {type: number}
        max_us: {type: number}
        slowest_rank: {type: [integer, 'null']}
    RankReport:
      type: object
      required: [rank, node, steps, gpu, idle, launch_delay]
      properties:
        rank: {type: [integer, 'null']}
        node: {type: [string, 'null']}
        steps: {$ref: '#/components/schemas/Steps'}
        gpu: {$ref: '#/components/schemas/GpuTimes'}
        idle: {type: array, items: {type: object, additionalProperties: {}}}
        pid: {type: [integer, 'null']}
        host_percent: {type: [object, 'null'], additionalProperties: {type: [number, 'null']}}
        launch_delay: {type: [object, 'null'], additionalProperties: {type: [number, 'null']}}
    GpuTimes:
      type: object
      required: [kernels, span_us, busy_us, compute_us, communication_us, overlap_us, copy_us, idle_us]
      properties:
        kernels: {type: [number, 'null']}
        span_us: {type: [number, 'null']}
        busy_us: {type: [number, 'null']}
        compute_us: {type: [number, 'null']}
        communication_us: {type: [number, 'null']}
        overlap_us: {type: [number, 'null']}
        copy_us: {type: [number, 'null']}
        idle_us: {type: [number, 'null']}
        untraced_us: {type: [number, 'null']}
    IdleCause:
      type: object
      required: [cause, text, us, percent, stacks]
      properties:
        cause: {type: string}
        text: {type: string}
        us: {type: number}
        percent: {type: [number, 'null']}
        stacks: {type: array, items: {type: object, additionalProperties: {}}}
    Kernel:
      type: object
      required: [name, count, total_us, mean_us, percent, launched_from]
      properties:
        name: {type: string}
        count: {type: number}
        total_us: {type: number}
        mean_us: {type: [number, 'null']}
        percent: {type: [number, 'null']}
        launched_from: {type: array, items: {$ref: '#/components/schemas/Launcher'}}
    Launcher:
      type: object
      required: [us, operator, function, file, line, text]
      properties:
        us: {type: number}
        operator: {type: [string, 'null']}
        function: {type: [string, 'null']}
        file: {type: [string, 'null']}
        line: {type: [integer, 'null']}
        text: {type: string}
    Collective:
      type: object
      required: [operation, communicator, size, calls, bytes, time_us, algorithm_gb_s, bus_gb_s, matched, wait_us, last]
      properties:
        operation: {type: string}
        communicator: {type: [string, 'null']}
        size: {type: [integer, 'null']}
        calls: {type: number}
        bytes: {type: [number, 'null']}
        time_us: {type: [number, 'null']}
        algorithm_gb_s: {type: [number, 'null']}
        bus_gb_s: {type: [number, 'null']}
        matched: {type: [number, 'null']}
        wait_us: {type: [number, 'null']}
        last: {type: array, items: {$ref: '#/components/schemas/LastRank'}}
    LastRank:
      type: object
      required: [rank, count]
      properties:
        rank: {type: integer}
        count: {type: number}
    Request:
      description: docs/reference/requests.md has every field. The collector fills in `version`, `id` and `sent`.
      type: object
      properties:
        type: {type: string, enum: [start, stop, pause, resume, stacks, mode]}
        id: {type: string}
        job: {type: string}
        ranks: {type: array, items: {type: integer}}
        nodes: {type: array, items: {type: string}}
        duration: {}
        steps: {type: integer}
        until_stopped: {type: boolean}
        ago: {}
      additionalProperties: true
    Receipt:
      type: object
      required: [sent]
      properties:
        id: {type: string}
        sent: {type: string}
        repeated: {type: boolean}
        captures: {type: array, items: {type: string}}
        others: {type: array, items: {type: string}}
    Captures:
      type: object
      required: [captures, notices]
      properties:
        captures: {type: array, items: {$ref: '#/components/schemas/Capture'}}
        notices: {type: array, items: {type: object, additionalProperties: {}}}
    Capture:
      type: object
      required: [version, id, state, origin, opened, jobs, warnings, missed]
      properties:
        version: {type: integer}
        id: {type: string}
        state: {type: string, enum: [open, done, partial, failed]}
        reason: {type: string}
        origin: {type: string}
        opened: {type: string}
        jobs: {type: array, items: {type: string}}
        request: {$ref: '#/components/schemas/Request'}
        warnings: {type: array, items: {type: string}}
        missed: {type: array, items: {$ref: '#/components/schemas/Miss'}}
        nodes: {type: array, items: {$ref: '#/components/schemas/NodeStatus'}}
    Miss:
      type: object
      required: [code, message]
      properties:
        node: {type: [string, 'null']}
        ranks: {type: array, items: {type: integer}}
        pids: {type: array, items: {type: integer}}
        code: {type: string}
        reason: {type: string}
        message: {type: string}
    NodeStatus:
      type: object
      required: [node, state, stored, stored_chunks]
      properties:
        node: {type: string}
        state: {type: string}
        stored: {type: boolean}
        stored_chunks: {type: integer}
        code: {type: string}
        reason: {type: string}
        waiting_for: {type: string}
        paused: {type: boolean}
        gpu: {type: boolean}
        start: {type: string}
        end: {type: string}
        first_step: {type: integer}
        processes: {type: array, items: {$ref: '#/components/schemas/CapturedProcess'}}
        events: {type: integer}
        chunks: {type: integer}
        bytes: {type: integer}
        warnings: {type: array, items: {type: string}}
    CapturedProcess:
      type: object
      required: [pid]
      properties:
        pid: {type: integer}
        job: {type: [string, 'null']}
        rank: {type: [integer, 'null']}
        step: {type: [integer, 'null']}
        chunks: {type: integer}
