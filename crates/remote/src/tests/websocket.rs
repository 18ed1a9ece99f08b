use tungstenite::Message;
use tungstenite::protocol::frame::coding::CloseCode;

use super::server::Peer;
use super::*;

fn greet(server: &Server, bridge: &Bridge) -> Peer {
    let mut peer = server.call().upgrade("set-cookie: node=7\r\n");
    assert_eq!(hear(&mut peer), initialize(2).to_string());
    say(&mut peer, &initialized());
    assert_eq!(bridge.receive(), initialized());
    peer
}

fn connect(server: &Server, pace: Pace) -> (Bridge, Peer) {
    let bridge = server.bridge("ws", pace);
    let peer = greet(server, &bridge);
    (bridge, peer)
}

fn hear(peer: &mut Peer) -> String {
    let text = std::iter::repeat_with(|| peer.read().unwrap()).find(Message::is_text);
    text.unwrap().to_string()
}

fn say(peer: &mut Peer, message: &impl ToString) {
    let _ = peer.send(Message::text(message.to_string()));
}

fn hear_goodbye(mut peer: Peer) {
    assert!(matches!(peer.read().unwrap(), Message::Close(Some(frame)) if frame.code == CloseCode::Normal));
    let _ = peer.flush();
}

#[test]
fn messages_keep_their_order_and_all_are_sent_before_the_goodbye() {
    for server in [Server::plain(), Server::encrypted()] {
        let (mut bridge, mut peer) = connect(&server, CALM);
        let messages: Vec<_> = (1..200).map(|id| request(id, "_count", json!({})).to_string()).collect();
        messages.iter().for_each(|message| say(&mut peer, message));
        messages.iter().for_each(|message| assert_eq!(bridge.line(), *message));
        messages.iter().for_each(|message| bridge.send(message));
        bridge.end_input();
        messages.iter().for_each(|message| assert_eq!(hear(&mut peer), *message));
        hear_goodbye(peer);
        bridge.assert_exit(0, "");
    }
}

#[test]
fn each_text_frame_becomes_one_line() {
    let (bridge, mut peer) = connect(&Server::plain(), CALM);
    peer.send(Message::binary(vec![1, 2])).unwrap();
    say(&mut peer, &"\n");
    say(&mut peer, &"{\r\n\"a\": \"\\n\"\n}");
    assert_eq!(bridge.line(), r#"{  "a": "\n" }"#);
}

#[test]
fn a_second_initialize_gets_a_new_socket_with_the_cookies_of_the_first() {
    let server = Server::plain();
    let (bridge, first) = connect(&server, CALM);
    bridge.send(&initialize(1));
    hear_goodbye(first);
    let call = server.call();
    assert_eq!(call.header("cookie"), Some("node=7"));
    let mut second = call.upgrade("");
    assert_eq!(hear(&mut second), initialize(1).to_string());

    // Once there is work on the link, it is for the server to refuse.
    for message in [request(1, "session/new", json!({})), initialize(1)] {
        bridge.send(&message);
        assert_eq!(hear(&mut second), message.to_string());
    }
}

#[test]
fn an_http_address_falls_back_to_a_websocket() {
    for status in [Some(200), Some(404), Some(405), Some(426), None] {
        let server = Server::plain();
        let bridge = server.bridge("http", CALM);
        let post = server.call();
        match status {
            Some(status) => post.reply(status, "", "upgrade, please"),
            None => drop(post),
        }
        greet(&server, &bridge);
    }
}

#[test]
fn a_failed_fallback_names_the_more_telling_status() {
    for (status, cause) in [(400, " 404 Not Found"), (401, " 401 Unauthorized")] {
        let server = Server::plain();
        let bridge = server.bridge("http", CALM);
        server.call().reply(404, "", "");
        server.call().reply(status, "", "");
        bridge.assert_exit(1, cause);
    }
}

#[test]
fn last_words_are_delivered_before_the_loss_is_reported() {
    for (server, polite) in [(Server::plain(), true), (Server::plain(), false), (Server::encrypted(), false)] {
        let (bridge, mut peer) = connect(&server, CALM);
        say(&mut peer, &result(1, json!("bye")));
        if polite {
            peer.close(None).unwrap();
        }
        drop(peer);
        assert_eq!(bridge.receive(), result(1, json!("bye")));
        bridge.assert_exit(LINK_LOST, "lost the link");
    }
}

#[test]
fn a_quiet_link_lives_as_long_as_pings_are_answered() {
    let (bridge, mut peer) = connect(&Server::plain(), ANXIOUS);
    for _ in 0..5 {
        assert!(peer.read().unwrap().is_ping());
        peer.flush().unwrap();
    }
    bridge.assert_exit(LINK_LOST, "pings");
}

#[test]
fn a_dead_link_is_noticed_in_the_middle_of_an_upload() {
    let (bridge, _peer) = connect(&Server::plain(), ANXIOUS);
    bridge.send(&message_of_size(MAX_MESSAGE_BYTES));
    bridge.assert_exit(LINK_LOST, "pings");
}

#[test]
fn the_largest_messages_cross_in_both_directions_at_once() {
    for server in [Server::plain(), Server::encrypted()] {
        let (bridge, mut peer) = connect(&server, CALM);
        let message = message_of_size(MAX_MESSAGE_BYTES);
        bridge.send(&message);
        say(&mut peer, &message);
        assert!(hear(&mut peer) == message && bridge.line() == message);
    }
}

#[test]
fn a_larger_message_is_an_error_from_either_side() {
    let message = message_of_size(MAX_MESSAGE_BYTES + 1);
    let (bridge, _peer) = connect(&Server::plain(), CALM);
    bridge.send(&message);
    bridge.assert_exit(1, "32 MiB");

    let (bridge, mut peer) = connect(&Server::plain(), CALM);
    thread::spawn(move || say(&mut peer, &message));
    bridge.assert_exit(1, "32 MiB");
}
