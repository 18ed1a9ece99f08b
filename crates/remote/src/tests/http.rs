use super::server::{Call, EventStream};
use super::*;

struct Scene {
    server: Server,
    bridge: Bridge,
    main: EventStream,
}

impl Scene {
    fn new() -> Self {
        Self::on(Server::plain(), CALM)
    }

    fn on(server: Server, pace: Pace) -> Self {
        let bridge = server.bridge("http", pace);
        let main = greet(&server, &bridge, 2);
        Self { server, bridge, main }
    }

    #[track_caller]
    fn expect(&self, method: &str, session: Option<&str>) -> Call {
        let call = self.server.call();
        let headers = ["acp-session-id", "acp-connection-id", "cookie", "authorization"].map(|name| call.header(name));
        let expected = [session, Some("c"), Some("node=7"), Some("Bearer secret-token")];
        assert_eq!((call.method.as_str(), headers), (method, expected));
        call
    }

    /// Sends a message through the bridge, and returns the POST that it becomes.
    #[track_caller]
    fn post(&self, session: Option<&str>, message: &impl ToString) -> Call {
        self.bridge.send(message);
        let call = self.expect("POST", session);
        assert!(call.body == message.to_string());
        call
    }

    /// Has request 1 open the stream of session `s`.
    fn attach(&self, method: &str) -> EventStream {
        self.bridge.send(&about_session(1, method));
        let stream = self.expect("GET", Some("s")).stream();
        self.expect("POST", Some("s")).accept();
        stream
    }
}

fn greet(server: &Server, bridge: &Bridge, version: u64) -> EventStream {
    let call = server.call();
    assert_eq!((&call.body, call.header("acp-connection-id")), (&initialize(version).to_string(), None));
    call.reply(200, "acp-connection-id: c\r\nset-cookie: node=7; HttpOnly\r\n", &format!("{:#}", initialized()));
    let main = server.call().stream();
    assert_eq!(bridge.receive(), initialized());
    main
}

fn about_session(id: u64, method: &str) -> Value {
    request(id, method, json!({"sessionId": "s"}))
}

#[track_caller]
fn pass(stream: &mut EventStream, bridge: &Bridge, message: Value) {
    stream.send(&message);
    assert_eq!(bridge.receive(), message);
}

#[test]
fn a_turn_runs_from_a_new_session_to_the_goodbye() {
    for server in [Server::plain(), Server::encrypted()] {
        let mut scene = Scene::on(server, Pace { grace: DEADLINE, ..CALM });
        scene.post(None, &request(1, "session/new", json!({}))).accept();
        pass(&mut scene.main, &scene.bridge, result(1, json!({"sessionId": "s"})));
        let mut session = scene.expect("GET", Some("s")).stream();
        scene.post(Some("s"), &about_session(2, "session/prompt")).accept();

        // The agent numbers its requests by itself.
        pass(&mut session, &scene.bridge, about_session(2, "session/request_permission"));
        pass(&mut scene.main, &scene.bridge, request(3, "elicitation/create", json!({})));
        scene.post(None, &result(3, json!({}))).accept();
        scene.post(Some("s"), &result(2, json!({}))).accept();
        pass(&mut session, &scene.bridge, result(2, json!({"stopReason": "end_turn"})));

        scene.bridge.end_input();
        scene.expect("DELETE", None).accept();
        scene.bridge.assert_exit(0, "");
    }
}

#[test]
fn a_second_initialize_gets_a_new_connection() {
    let mut scene = Scene::new();
    scene.bridge.send(&initialize(1));
    scene.expect("DELETE", None).accept();
    scene.main.end();
    scene.main = greet(&scene.server, &scene.bridge, 1);
    scene.post(None, &request(1, "session/list", json!({}))).accept();
    scene.bridge.end_input();
    scene.bridge.assert_exit(0, "");
}

#[test]
fn a_version_that_is_declined_leaves_room_for_another() {
    let server = Server::plain();
    let bridge = server.bridge("http", CALM);
    let declined = json!({"jsonrpc": "2.0", "id": 0, "error": {"code": -32022, "message": "no"}});
    server.call().reply(200, "", &declined.to_string());
    assert_eq!(bridge.receive(), declined);
    bridge.send(&initialize(1));
    greet(&server, &bridge, 1);
}

#[test]
fn the_answer_to_load_waits_for_the_history() {
    let mut scene = Scene::on(Server::plain(), Pace { grace: DEADLINE * 2, ..CALM });
    let mut session = scene.attach("session/load");
    scene.main.send(&result(1, json!({})));
    let call = scene.expect("POST", Some("s"));
    let marker: Value = serde_json::from_str(&call.body).unwrap();
    call.accept();
    pass(&mut session, &scene.bridge, update("s", json!("history")));
    session.send(&json!({"jsonrpc": "2.0", "id": marker["id"], "error": {"code": -32601, "message": "unknown"}}));
    assert_eq!(scene.bridge.receive(), result(1, json!({})));
}

#[test]
fn load_ends_even_if_the_agent_ignores_unknown_requests() {
    let mut scene = Scene::new();
    let _session = scene.attach("session/load");
    scene.main.send(&result(1, json!({})));
    scene.expect("POST", Some("s")).accept();
    assert_eq!(scene.bridge.receive(), result(1, json!({})));
}

#[test]
fn a_subagent_is_followed_and_its_stream_may_end() {
    let scene = Scene::new();
    let mut parent = scene.attach("session/resume");
    pass(&mut parent, &scene.bridge, update("s", json!({"sessionUpdate": "subagent_update", "sessionId": "child"})));
    let mut child = scene.expect("GET", Some("child")).stream();
    pass(&mut child, &scene.bridge, request(7, "session/request_permission", json!({"sessionId": "child"})));
    child.end();
    scene.post(Some("child"), &result(7, json!({}))).accept();
    scene.post(Some("s"), &about_session(2, "session/prompt")).reply(410, "", "");
    scene.bridge.assert_exit(LINK_LOST, " 410 Gone");
}

#[test]
fn a_closed_session_is_resumed_on_whichever_stream_the_server_uses() {
    for keeps_old in [true, false] {
        let scene = Scene::new();
        let mut old = scene.attach("session/close");
        pass(&mut old, &scene.bridge, result(1, json!({})));
        scene.bridge.send(&about_session(2, "session/resume"));
        let get = scene.expect("GET", Some("s"));
        let mut stream = if keeps_old {
            get.reply(409, "", "");
            old
        } else {
            old.end();
            get.stream()
        };
        scene.expect("POST", Some("s")).accept();
        pass(&mut stream, &scene.bridge, result(2, json!({})));
    }
}

#[test]
fn a_refused_message_fails_only_its_own_request() {
    let mut scene = Scene::new();
    scene.bridge.send(&about_session(1, "session/resume"));
    scene.expect("GET", Some("s")).reply(409, "", "");
    assert_eq!(scene.bridge.receive()["error"]["message"], "the server answered 409 Conflict");
    scene.post(None, &request(2, "session/new", json!({}))).reply(400, "", "");
    assert_eq!(scene.bridge.receive()["id"], 2);

    pass(&mut scene.main, &scene.bridge, request(9, "fs/read_text_file", json!({})));
    scene.post(None, &result(9, json!("a long file"))).reply(413, "", "");
    let stand_in: Value = serde_json::from_str(&scene.expect("POST", None).body).unwrap();
    assert!(stand_in["id"] == 9 && stand_in["error"].is_object());
}

#[test]
fn a_forgotten_connection_or_token_loses_the_link() {
    for (status, cause) in [(404, " 404 Not Found"), (401, " 401 Unauthorized"), (502, " 502 Bad Gateway")] {
        let scene = Scene::new();
        scene.post(None, &request(1, "session/new", json!({}))).reply(status, "", "");
        scene.expect("DELETE", None).accept();
        scene.bridge.assert_exit(LINK_LOST, cause);
    }
}

#[test]
fn last_words_on_one_stream_outlast_the_end_of_another() {
    let scene = Scene::on(Server::plain(), Pace { grace: DEADLINE, ..CALM });
    let mut session = scene.attach("session/resume");
    scene.main.end();
    pass(&mut session, &scene.bridge, update("s", json!("bye")));
    drop(session);
    scene.server.call().accept();
    scene.bridge.assert_exit(LINK_LOST, "lost the link");
}

#[test]
fn the_end_of_a_live_sessions_stream_loses_the_link() {
    let scene = Scene::new();
    scene.attach("session/resume").end();
    scene.bridge.assert_exit(LINK_LOST, "ended its event stream");
}

#[test]
fn a_quiet_server_is_pinged() {
    let scene = Scene::on(Server::plain(), ANXIOUS);
    for _ in 0..5 {
        scene.expect("POST", None).accept();
    }
    scene.expect("POST", None).reply(404, "", "");
    scene.bridge.assert_exit(LINK_LOST, " 404 Not Found");
}

#[test]
fn a_stream_whose_keep_alives_stop_is_dead() {
    let Scene { server, bridge, mut main } = Scene::on(Server::plain(), ANXIOUS);
    let first_ping = server.call();
    main.chunk(":\n\n");
    let calls = std::iter::once(first_ping).chain(std::iter::repeat_with(|| server.call()));
    calls.take_while(|call| call.method == "POST").for_each(Call::accept);
    bridge.assert_exit(LINK_LOST, "keep-alives");
}

#[test]
fn messages_may_reach_the_limit_but_not_pass_it() {
    let mut scene = Scene::new();
    let message = message_of_size(MAX_MESSAGE_BYTES);
    scene.post(None, &message).accept();
    scene.main.send(&message);
    assert!(scene.bridge.line() == message);
    scene.main.send(&message_of_size(MAX_MESSAGE_BYTES + 1));
    scene.bridge.assert_exit(1, "32 MiB");
}
