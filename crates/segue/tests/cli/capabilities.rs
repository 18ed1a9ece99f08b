//! What each agent can do is found out, shown, and used.

use serde_json::{Value, json};

use crate::room::{Room, assert_has, finish};
use crate::script::*;

fn capabilities(room: &Room, agent: &str) -> Value {
    room.json(&["agents", "show", agent])["capabilities"].clone()
}

#[test]
fn the_manuals_matrix_is_what_the_shipped_answers_say() {
    let room = Room::empty();
    let page = finish(room.command(&["agents", "--markdown"]).env("PATH", "").spawn().unwrap()).exits(0).out;
    assert!(
        page == include_str!("../../../../docs/agents.md"),
        "docs/agents.md is out of date: run lab/probe.py --page"
    );
}

#[test]
fn a_live_answer_wins_over_the_shipped_one_and_not_probed_is_not_no() {
    let room = Room::with(json!({"protocols": [1, 2]}));
    room.install("claude-agent-acp", "exec $AGENT", json!({"capabilities": {"promptCapabilities": {"audio": true}}}));
    let facts = |agent| ["live", "resume", "audio", "protocols"].map(|name| capabilities(&room, agent)[name].clone());
    assert_eq!(facts("claude"), [json!(false), json!(true), json!(false), json!([1, 2])]);
    assert_eq!(facts("mock"), [json!(false), Value::Null, Value::Null, Value::Null]);
    assert_has(&room.ok(&["agents"]), "Not probed: mock.");
    assert!(room.offers().is_empty());
    let probed = room.ok(&["agents", "probe"]);
    assert_eq!(facts("claude"), [json!(true), json!(false), json!(true), json!([1])]);
    assert_eq!(facts("mock"), [json!(true), json!(true), json!(false), json!([1, 2])]);
    ["Forget a thread when they are restarted: claude.", "Take audio: claude.", "Speak ACP v2: mock."]
        .iter()
        .for_each(|part| assert_has(&probed, part));
    assert!(room.pids("scripted-agent").is_empty() && room.calls("session/prompt").is_empty());
    room.add_agent("mock", json!({"name": "another program"}));
    assert_eq!(facts("mock")[1], Value::Null);
}

/// The agent and its program, then load, other session methods, audio, and remote MCP transports.
type Shape<'a> = (&'a str, &'a str, bool, &'a [&'a str], bool, &'a [&'a str]);

/// The versions that were current in March 2026.
const OLDER_SHAPES: [Shape; 7] = [
    ("copilot", "copilot", true, &["list"], false, &[]),
    ("claude", "claude-code-acp", true, &["list", "resume", "fork"], false, &["http", "sse"]),
    ("gemini", "gemini", true, &[], true, &["http", "sse"]),
    ("codex", "codex-acp", false, &["list"], false, &["http"]),
    ("kimi", "kimi", true, &["list", "resume"], false, &["http"]),
    ("qwen", "qwen", true, &["list", "resume"], true, &[]),
    ("opencode", "opencode", true, &["list", "resume", "fork"], false, &["http", "sse"]),
];

#[test]
fn each_older_shape_gets_the_methods_and_content_that_it_offers() {
    for (agent, program, load, methods, audio, transports) in OLDER_SHAPES {
        let room = Room::empty();
        let offered = |names: &[&str], value: Value| names.iter().map(|name| (*name, value.clone())).collect::<Value>();
        let capabilities = json!({
            "loadSession": load.then_some(true),
            "sessionCapabilities": offered(methods, json!({})),
            "mcpCapabilities": offered(transports, json!(true)),
            "promptCapabilities": {"image": true, "embeddedContext": true, "audio": audio},
        });
        room.install(
            program,
            "echo \"$*\" > \"$HOME/args\"; exec $AGENT",
            json!({"capabilities": capabilities, "on": {"session/load": [say("old")]}}),
        );
        for (name, bytes) in [("a.png", PNG), ("b.wav", WAV), ("c.txt", b"text")] {
            std::fs::write(room.project.join(name), bytes).unwrap();
        }
        let servers = json!({"stdio": {"command": "sh"}, "http": {"url": "http://127.0.0.1:1/mcp"}, "sse": {"type": "sse", "url": "http://127.0.0.1:1/"}});
        room.write("mcp.json", &json!({"mcpServers": servers}).to_string());
        let model: &[&str] = if agent == "opencode" { &[] } else { &["-m", "premium"] };
        let flags = [&["-a", agent, "--system", "Be brief.", "--mcp-config", "../mcp.json"], model].concat();
        room.run(&flags, json!("@a.png @b.wav @c.txt")).ends("done", 0);

        let (opened, prompt) =
            (room.calls("session/new").pop().unwrap(), room.calls("session/prompt")[0]["prompt"].clone());
        let each = |list: &Value, field| {
            list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap().to_owned()).collect::<Vec<_>>()
        };
        let mut kinds = each(&prompt, "type");
        kinds.retain(|kind| kind != "text");
        // Beside an image, Gemini has to get a file as plain text.
        let file: &[&str] = if agent == "gemini" { &[] } else { &["resource"] };
        assert_eq!(kinds, [&["image", if audio { "audio" } else { "resource_link" }], file].concat(), "{agent}");
        assert_eq!(
            each(&opened["mcpServers"], "name"),
            [transports, if agent == "copilot" { &[] } else { &["stdio", "segue"] }].concat(),
            "{agent}"
        );
        let instructed = (
            opened["_meta"]["systemPrompt"] == json!({"append": "Be brief."}),
            prompt.to_string().contains("Be brief."),
        );
        assert_eq!(instructed, (agent == "claude", agent != "claude"), "{agent}");
        let flag = match agent {
            "codex" => "-c model=gpt-5.4",
            "opencode" => "acp",
            _ => "--model ",
        };
        assert_has(&room.read("args"), flag);

        room.ok(&["daemon", "stop"]);
        let again = room.run(&["-c"], json!("hi")).ends("done", 0);
        let how = if methods.contains(&"resume") {
            "resumed"
        } else if load {
            "loaded"
        } else {
            "new"
        };
        assert_eq!(
            (&again.of("session_opened")[0]["how"], again.notes("context_rebuilt").len()),
            (&json!(how), usize::from(how == "new")),
            "{agent}"
        );
        assert_eq!(room.calls("session/prompt")[1].to_string().contains("Be brief."), how == "new", "{agent}");
        assert_has(&room.read("args"), flag);
        room.ok(&["close"]);
        assert!(room.calls("session/close").is_empty(), "{agent}");
    }
}

#[test]
fn each_way_of_counting_tokens_gives_the_turns_own() {
    let usage = |total: u64| json!({"inputTokens": total / 2, "outputTokens": total / 2, "totalTokens": total});
    let reply = |total| json!({"reply": {"stopReason": "end_turn", "usage": usage(total)}});
    let chunk = json!({"update": {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "hi"}, "_meta": {"usage": usage(50)}}});
    let cases = [
        ("turn", [json!([say("hi"), reply(100)]), json!([say("hi"), reply(100)])], " · 100 tokens"),
        ("session", [json!([say("hi"), reply(100)]), json!([say("hi"), reply(200)])], " · 100 tokens"),
        ("chunks", [json!([chunk, chunk]), json!([chunk, chunk])], " · 100 tokens"),
        (
            "last_request",
            [0; 2].map(|_| json!([tool("t", json!({"status": "completed"})), reply(100)])),
            " · at least 100 tokens",
        ),
        ("turn", [json!([say("hi")]), json!([say("hi")])], " · tokens unknown"),
    ];
    for (counting, turns, shown) in cases {
        let room = Room::new();
        room.ok(&["config", "set", "agents.mock.usage", counting]);
        turns.into_iter().for_each(|turn| assert_has(&room.run(&["-t", "one", "--format", "text"], turn).err, shown));
    }
}

#[test]
fn mcp_servers_reach_the_agent_and_their_secrets_reach_no_file() {
    let room = Room::with(json!({"capabilities": {"mcpCapabilities": {"http": true}}}));
    room.ok(&[
        "config",
        "set",
        "mcp_servers.mine",
        "{ command = 'sh', args = ['-c', '${LINE:-true}'], env = { A = 'from-the-config' } }",
    ]);
    let servers = json!({"web": {"url": "http://127.0.0.1:1/mcp", "headers": {"X-Key": "${THING}"}}, "old": {"url": "http://127.0.0.1:1/sse"}, "gone": {"command": "no-such-program"}, "off": {"command": "sh", "disabled": true}});
    room.write("mcp.json", &format!("\u{feff}{:#}", json!({"mcpServers": servers})).replace('\n', "\r\n"));
    let flags = ["--mcp-config", "../mcp.json"];
    room.run(&flags, json!("hi")).fails(2, "needs the variable THING");
    let ran = finish(
        room.run_command(&flags, json!([probe("env | grep -c MCP")])).env("THING", "from-the-caller").spawn().unwrap(),
    )
    .ends("done", 0);
    let sent = room.calls("session/new")[0]["mcpServers"].clone();
    assert_eq!(
        (&sent[0]["args"], &sent[0]["env"], ran.reports()),
        (&json!(["-c", "true"]), &json!([{"name": "A", "value": "from-the-config"}]), vec![json!("0")])
    );
    assert_eq!(
        sent[1],
        json!({"type": "http", "name": "web", "url": "http://127.0.0.1:1/mcp", "headers": [{"name": "X-Key", "value": "from-the-caller"}]})
    );
    assert_eq!((sent.as_array().unwrap().len(), ran.notes("fallback").len()), (3, 2));
    assert!(!room.has_stored("from-the-caller"));
    assert!(!(room.ok(&["show", "--wire"]) + &room.ok(&["config"])).contains("from-the-c"));
    room.write("mcp.json", "{\"mcpServers\": {\"a\": {\"args\": 1}}}");
    room.run(&flags, json!("hi")).fails(2, "mcp.json: mcpServers.a.args: invalid type");
}

#[test]
fn a_session_that_will_not_reopen_with_mcp_servers_is_reopened_without() {
    let room = Room::empty();
    let picky = json!([{"if_exists": [room.path("refused"), [say("old"), {"reply": {}}]]}, {"shell": "touch ../refused"}, refuse(-32602, "no servers")]);
    room.add_agent("mock", json!({"capabilities": {"loadSession": true}, "on": {"session/load": picky}}));
    room.configure("[mcp_servers.mine]\ncommand = 'sh'\n[tools]\nown = false");
    room.run(&[], json!("hi")).exits(0);
    room.ok(&["daemon", "stop"]);
    let ran = room.run(&["-c"], json!("hi")).ends("done", 0);
    assert_eq!(
        room.calls("session/load")
            .iter()
            .map(|params| params["mcpServers"].as_array().unwrap().len())
            .collect::<Vec<_>>(),
        [1, 0]
    );
    assert_has(&ran.notes("fallback")[0], "only without MCP servers");
    assert!(ran.notes("context_rebuilt").is_empty());
}
