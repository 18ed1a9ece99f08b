//! Makes `openapi.json` from the types of the API. With `UPDATE_EXPECT=1`, its test writes the file.

mod page;

use expect_test::expect_file;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use segue_model::timeline::{Frame, ItemPage};
use segue_model::*;
use serde_json::{Map, Value, json};

/// What is sent may leave out what is always there in a reply, so each type has a schema for either way.
const SENT: &str = "Input";
const PLACE: &str = "#/components/schemas/";
/// The first is internal: it has one reader, so a program that called it would take the listener's push messages away.
const UNDESCRIBED: [&str; 2] = ["/api/pushes", "/api/openapi.json"];

/// What a summary leaves out.
const DETAILS: [(&str, &str); 9] = [
    ("about", "Only on a listener"),
    ("invitations", "Only on a listener"),
    ("pair", "Only on a listener"),
    ("threads", "`within` is a directory, here and elsewhere"),
    ("agents", "`path` is the `PATH` to look on, here and elsewhere"),
    ("items", "It ends at the cursor `before`. An item that is in two pages is whole in the earlier"),
    ("editor", "While it is open, the agent's files go through the caller"),
    ("live", "The last page comes first, and a heartbeat after 10 s of quiet"),
    (
        "events",
        "`streams` is ids joined by commas, or empty for all. With `tether`, their work is cancelled when the follower \
         goes. If it must end early, the last line is an error",
    ),
];

struct Types {
    sent: SchemaGenerator,
    received: SchemaGenerator,
}

fn renamed(value: Value) -> Value {
    match value {
        Value::String(text) if text.starts_with(PLACE) => format!("{text}{SENT}").into(),
        Value::Array(items) => items.into_iter().map(renamed).collect(),
        Value::Object(fields) => fields.into_iter().map(|(name, value)| (name, renamed(value))).collect(),
        other => other,
    }
}

impl Types {
    fn new() -> Self {
        let settings =
            SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
        Self {
            sent: settings.clone().for_deserialize().into_generator(),
            received: settings.for_serialize().into_generator(),
        }
    }

    fn sent<T: JsonSchema>(&mut self) -> Value {
        renamed(json!(self.sent.subschema_for::<T>()))
    }

    fn of<T: JsonSchema>(&mut self) -> Value {
        json!(self.received.subschema_for::<T>())
    }

    fn any_of(all: impl IntoIterator<Item = Value>) -> Value {
        json!({"anyOf": Vec::from_iter(all)})
    }

    /// The reply to each type of command.
    fn replies(&mut self) -> Map<String, Value> {
        let policy = [
            self.of::<PolicyInfo>(),
            self.of::<Explanation>(),
            self.of::<Vec<Retrial>>(),
            self.of::<StatedRule>(),
            self.of::<()>(),
        ];
        let replies = [
            ("prompt start_job resume_job", self.of::<Accepted>()),
            ("warm", self.of::<Warmed>()),
            ("cancel", self.of::<Cancelled>()),
            ("queue", self.of::<Vec<QueuedPrompt>>()),
            ("remove", self.of::<Option<String>>()),
            ("prune", self.of::<segue_model::Pruned>()),
            ("diff", self.of::<Diff>()),
            ("undo", self.of::<Undid>()),
            (
                "depart",
                Self::any_of([self.of::<Bearings>(), self.of::<Departure>(), self.of::<Manifest>(), self.of::<()>()]),
            ),
            ("arrive", Self::any_of([self.of::<Berth>(), self.of::<ThreadInfo>(), self.of::<Option<String>>()])),
            ("open fork adopt", self.of::<ThreadInfo>()),
            ("sessions", self.of::<OwnSessions>()),
            ("export", self.of::<Exported>()),
            ("import", self.of::<Imported>()),
            ("bundled_patch", self.of::<BundledPatch>()),
            ("policy", Self::any_of(policy)),
            ("memory", self.of::<Memories>()),
            ("catch_up", self.of::<Vec<News>>()),
            ("consult", self.of::<Consulted>()),
            ("servers", self.of::<Servers>()),
            ("list_servers", self.of::<Vec<ServerRow>>()),
            ("read", self.of::<Passage>()),
            ("delegate", self.of::<Delegate>()),
            ("outline_job", self.of::<Outline>()),
            ("prune_job", self.of::<u64>()),
            ("release", self.of::<bool>()),
            ("probe", self.of::<Vec<Checkup>>()),
            ("login", self.of::<Login>()),
            ("wire", self.of::<String>()),
            ("trust", self.of::<Trusted>()),
            ("add_device pair", self.of::<Credential>()),
            ("say", self.of::<Response>()),
            ("report focus listen", self.of::<()>()),
            ("offer_pairing", self.of::<Offer>()),
            ("wake close rename answer seen job_results add_agent remove_agent set_config", self.of::<()>()),
            ("file_served remove_device subscribe stop_daemon exit_daemon", self.of::<()>()),
        ];
        replies
            .iter()
            .flat_map(|(names, reply)| names.split(' ').map(|name| (name.to_owned(), reply.clone())))
            .collect()
    }
}

/// `target` is the path, and after `?` the parameters of its query.
fn operation(target: &str, summary: &str, kind: &str, reply: Value) -> (String, Value) {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let parameter = |name: &str, place: &str| {
        let kind = match name {
            "limit" | "days" | "after" | "before" | "turn" | "seq" | "index" | "offset" => "integer",
            "closed" | "follow" | "tether" | "read" | "write" => "boolean",
            _ => "string",
        };
        json!({"name": name, "in": place, "required": place == "path", "schema": {"type": kind}})
    };
    let in_path = path
        .split('/')
        .filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'))
        .map(|name| parameter(name, "path"));
    let parameters: Vec<_> = in_path.chain(query.split_terminator('&').map(|name| parameter(name, "query"))).collect();
    let failure =
        json!({"type": "object", "properties": {"error": {"$ref": format!("{PLACE}Error")}}, "required": ["error"]});
    let responses = json!({
        "200": {"description": summary, "content": {kind: {"schema": reply}}},
        "default": {"description": "What went wrong", "content": {"application/json": {"schema": failure}}},
    });
    (format!("/api/{path}"), json!({"summary": summary, "parameters": parameters, "responses": responses}))
}

/// The files that a command from another machine reads or writes.
fn transfers() -> Value {
    let (bytes, binary) = ("application/octet-stream", json!({"type": "string", "format": "binary"}));
    let summary = "Writes a part of a file for a command to use, and gives its path for the daemon";
    let (_, mut put) = operation("files/{name}?offset", summary, "application/json", json!({"type": "string"}));
    put["requestBody"] = json!({"required": true, "content": {bytes: {"schema": binary}}});
    put["description"] = "Only on a listener. `name` is 32 hexadecimal digits".into();
    json!({
        "put": put,
        "get": operation("files/{name}", "Such a file's bytes", bytes, binary).1,
        "delete": operation("files/{name}", "Removes such a file", "application/json", json!({"type": "null"})).1,
    })
}

fn document() -> Value {
    let (mut types, lines) = (Types::new(), "application/x-ndjson");
    let replies = types.replies();
    let queries = [
        ("about", "The listener, and the device that asks", types.of::<About>()),
        ("threads?within&closed&limit", "Threads and jobs, the latest first", types.of::<Vec<ThreadInfo>>()),
        ("thread?thread&cwd", "One thread, or the latest in a directory", types.of::<ThreadInfo>()),
        ("threads/{thread}/turns/{turn}", "Where a turn lies in the log", types.of::<TurnInfo>()),
        ("items?thread&before", "A page of a thread's transcript", types.of::<ItemPage>()),
        ("search?words&within&limit", "One hit for each thread that has the words", types.of::<Vec<Hit>>()),
        ("prompts?cwd", "The latest short prompts in a directory", types.of::<Vec<String>>()),
        ("inbox", "Asks, proposals, and turns that ended unseen", types.of::<Vec<InboxRow>>()),
        ("jobs?within&limit", "Jobs, the latest first", types.of::<Vec<JobInfo>>()),
        ("jobs/{job}", "One job with its tasks", types.of::<JobInfo>()),
        ("standings?cwd", "The agents' wins in a project", types.of::<Vec<Standing>>()),
        ("projects", "Projects, the latest first", types.of::<Vec<ProjectRow>>()),
        ("usage?within&days", "Tokens, cost and time", types.of::<UsageReport>()),
        ("agents?cwd&path", "The agents and what each can do", types.of::<Vec<AgentRow>>()),
        ("findings?cwd&path", "What sets the installed agents apart", types.of::<Vec<String>>()),
        ("models?agent&cwd&path", "Models, the last used first", types.of::<Vec<ModelRow>>()),
        ("config?cwd", "The settings in force", types.of::<Vec<Setting>>()),
        ("devices", "The devices that have a token", types.of::<Vec<Device>>()),
        ("device", "The device that asks", types.of::<Option<Device>>()),
        ("attention", "Who is present, the focus, and what went where", types.of::<Attention>()),
        ("hearing", "How far the speech model is", types.of::<Hearing>()),
        ("daemon", "The daemon, and the latest cursor", types.of::<DaemonStatus>()),
    ];
    let streams = [
        operation(
            "live?thread&seat",
            "A thread's items as they change, and word of all other changes",
            lines,
            types.of::<Frame>(),
        ),
        operation(
            "editor?thread&read&write",
            "The reads and writes that an editor is to do for an agent",
            lines,
            types.of::<FileRequest>(),
        ),
        operation("events?streams&after&follow&tether", "The log, from a cursor", lines, json!({"type": "object"})),
        operation("jobs/{job}/results", "A batch's rows with their results", "text/csv", json!({"type": "string"})),
        operation("media/{seq}/{index}", "An attachment's bytes", "*/*", json!({"type": "string", "format": "binary"})),
    ];
    let queries = queries.map(|(target, summary, reply)| operation(target, summary, "application/json", reply));
    let mut paths: Map<_, _> =
        queries.into_iter().chain(streams).map(|(path, get)| (path, json!({"get": get}))).collect();
    let access = json!({"type": "object", "properties": {"access": types.sent::<Access>()}, "required": ["access"]});
    for (target, summary, body, reply) in [
        (
            "commands",
            "Carries out a command once. `Replies` has the reply to each type",
            types.sent::<Request>(),
            json!({}),
        ),
        ("pair", "Trades a code for a token, and needs none", types.sent::<Pairing>(), types.of::<Credential>()),
        ("invitations", "Makes a code, with a link and a QR code for a phone", access, types.of::<Invitation>()),
    ] {
        let (path, mut post) = operation(target, summary, "application/json", reply);
        post["requestBody"] = json!({"required": true, "content": {"application/json": {"schema": body}}});
        paths.insert(path, json!({"post": post}));
    }
    paths.insert("/api/files/{name}".into(), transfers());
    for (path, details) in DETAILS {
        let methods = paths[&format!("/api/{path}")].as_object_mut().unwrap();
        methods.values_mut().for_each(|operation| operation["description"] = details.into());
    }
    paths["/api/pair"]["post"]["security"] = json!([]);
    let _ = (types.of::<Error>(), types.of::<PushMessage>());
    let mut schemas = types.received.take_definitions(true);
    schemas.extend(types.sent.take_definitions(true).into_iter().map(|(name, schema)| (name + SENT, renamed(schema))));
    schemas.insert(
        "Replies".into(),
        json!({"type": "object", "required": Vec::from_iter(replies.keys()), "properties": replies}),
    );
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Segue", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"device": []}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"device": {"type": "http", "scheme": "bearer"}}},
    })
}

#[test]
fn every_command_has_a_reply() {
    let schemas = &document()["components"]["schemas"];
    for command in schemas["RequestInput"]["oneOf"].as_array().unwrap() {
        let name = command["properties"]["type"]["const"].as_str().unwrap();
        assert!(schemas["Replies"]["properties"].get(name).is_some(), "{name} has no reply");
    }
}

#[test]
fn every_route_of_the_daemon_is_described() {
    let (document, source) = (document(), include_str!("routes.rs"));
    let routes = source.split(".route(").skip(1).map(|call| call.split('"').nth(1).unwrap());
    let missing: Vec<_> = routes.filter(|route| document["paths"].get(route).is_none()).collect();
    assert_eq!(missing, UNDESCRIBED);
}

#[test]
fn the_reference_file_is_up_to_date() {
    let text = serde_json::to_string_pretty(&document()).unwrap() + "\n";
    expect_file![concat!(env!("CARGO_MANIFEST_DIR"), "/openapi.json")].assert_eq(&text);
}

#[test]
fn the_reference_page_is_up_to_date() {
    expect_file![concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/endpoints.md")].assert_eq(&page::page(&document()));
}
