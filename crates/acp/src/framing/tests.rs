use serde_json::{Value, json};

use super::*;

/// The messages in `pieces`, each as the value that identifies it, and the noise.
fn read<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> (Vec<Value>, Vec<String>) {
    let (mut messages, mut noise) = (vec![], vec![]);
    let mut framer = Framer::default();
    let mut emit = |frame: Frame| match frame {
        Frame::Noise(text) => noise.push(text.to_owned()),
        Frame::Message(message) => messages.push(payload(message)),
    };
    for piece in pieces {
        framer.feed(piece, &mut emit).unwrap();
    }
    framer.finish(&mut emit);
    (messages, noise)
}

fn payload(message: Message) -> Value {
    match message {
        Message::Update { update: fields, .. }
        | Message::Request { params: fields, .. }
        | Message::Notification { params: fields, .. } => fields.get("n").unwrap(),
        Message::Response { result, .. } => result.unwrap()["n"].clone(),
        Message::Batch => json!("batch"),
    }
}

fn random_text(random: &mut fastrand::Rng) -> String {
    const PARTS: [&str; 12] = ["a", " ", "{", "}", "\"", "\\", "\n", "é", "🦀", "\\ud83d", "\x1b[1m", "{\"id\":1}"];
    (0..random.usize(..12)).map(|_| PARTS[random.usize(..PARTS.len())]).collect()
}

fn garbage(random: &mut fastrand::Rng) -> Vec<u8> {
    const LINES: [&str; 11] = [
        "migrating...",
        "{",
        "}",
        "{\"a\":",
        "{\"a\": [",
        "{\"open string",
        "[1, 2]",
        "",
        "  indented {",
        r#"{"level":"info","method":"GET","id":3}"#,
        r#"sent: {"jsonrpc":"2.0","id":9,"result":{"n":"quoted"}}"#,
    ];
    match random.bool() {
        true => LINES[random.usize(..LINES.len())].into(),
        false => (0..random.usize(..60)).map(|_| random.u8(..)).collect(),
    }
}

/// A stream of messages in every form that agents send, with garbage between them.
fn random_stream(random: &mut fastrand::Rng) -> (Vec<u8>, Vec<Value>) {
    let (mut stream, mut expected) = (vec![], vec![]);
    for number in 0..random.u32(1..30) {
        for _ in 0..random.usize(..3) {
            stream.extend(garbage(random));
            stream.push(b'\n');
        }
        let n = json!([number, random_text(random)]);
        let message = match random.u8(..3) {
            0 => json!({"jsonrpc": "2.0", "id": number, "result": {"n": n}}),
            1 => json!({"jsonrpc": "2.0", "id": "x", "method": "ask", "params": {"n": n}}),
            _ => {
                json!({"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": "s", "update": {"n": n}}})
            }
        };
        stream.extend(["", "", "\x07", "\x1b]0;ready\x07", "\u{feff}", "Loading... "][random.usize(..6)].bytes());
        let text = if random.u8(..4) == 0 { format!("{message:#}") } else { message.to_string() };
        stream.extend((text + "\n").replace('\n', if random.bool() { "\n" } else { "\r\n" }).bytes());
        expected.push(n);
    }
    (stream, expected)
}

fn random_split<'a>(mut stream: &'a [u8], random: &mut fastrand::Rng) -> Vec<&'a [u8]> {
    let longest = 1 << random.u32(..10);
    let mut pieces = vec![];
    while !stream.is_empty() {
        let (piece, rest) = stream.split_at(random.usize(1..=longest).min(stream.len()));
        pieces.push(piece);
        stream = rest;
    }
    pieces
}

#[test]
fn any_split_and_any_garbage_leave_the_messages_whole() {
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (stream, expected) = random_stream(&mut random);
        let whole = read([&stream[..]]);
        assert_eq!(whole.0, expected, "seed {seed}");
        assert_eq!(read(random_split(&stream, &mut random)), whole, "seed {seed}");
    }
}

#[test]
fn a_new_framer_goes_on_from_the_last_decided_byte() {
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (stream, expected) = random_stream(&mut random);
        let cut = random.usize(..stream.len());
        let (mut framer, mut messages) = (Framer::default(), vec![]);
        let collect = |frame: Frame| {
            if let Frame::Message(message) = frame {
                messages.push(payload(message));
            }
        };
        framer.feed(&stream[..cut], collect).unwrap();
        messages.extend(read([&stream[cut - framer.undecided()..]]).0);
        assert_eq!(messages, expected, "seed {seed}");
    }
}

#[test]
fn a_message_is_delivered_as_soon_as_its_last_line_ends() {
    let reply = format!("{:#}\n", json!({"jsonrpc": "2.0", "id": 1, "result": {"n": vec![json!({"a": 1}); 2000]}}));
    let mut count = 0;
    let stream = format!("{{\n{reply}");
    Framer::default().feed(stream.as_bytes(), |frame| count += u32::from(matches!(frame, Frame::Message(_)))).unwrap();
    assert_eq!(count, 1);
}

#[test]
fn frames_on_one_line_and_a_last_one_without_a_newline_are_read() {
    let frame = |n| json!({"jsonrpc": "2.0", "id": 1, "result": {"n": n}}).to_string();
    let stream = format!("{}{}\x1b[0m\n[{}]\n{}", frame(1), frame(2), frame(0), frame(3));
    assert_eq!(read([stream.as_bytes()]), (vec![json!(1), json!(2), json!("batch"), json!(3)], vec!["\x1b[0m".into()]));
}

#[test]
fn a_line_past_the_limit_is_refused_before_it_ends() {
    let (mut framer, megabyte) = (Framer::default(), vec![b'x'; 1 << 20]);
    let accepted = (0..100).take_while(|_| framer.feed(&megabyte, |_| {}).is_ok()).count();
    assert_eq!(accepted, MAX_FRAME_BYTES >> 20);
}

/// Writes down each frame in full.
fn describe(frames: &mut Vec<String>) -> impl FnMut(Frame) {
    |frame| frames.push(format!("{frame:?}"))
}

fn frames_of<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Vec<String> {
    let (mut framer, mut frames) = (Framer::default(), vec![]);
    pieces.into_iter().for_each(|piece| framer.feed(piece, describe(&mut frames)).unwrap());
    framer.finish(describe(&mut frames));
    frames
}

#[test]
fn fuzz_framing() {
    segue_fuzz::check("framing", |stream| {
        let whole = frames_of([stream]);
        assert_eq!(frames_of(segue_fuzz::cut(stream)), whole, "the cuts matter");

        let cut = segue_fuzz::random_of(stream).usize(..=stream.len());
        let (mut framer, mut resumed) = (Framer::default(), vec![]);
        framer.feed(&stream[..cut], describe(&mut resumed)).unwrap();
        resumed.extend(frames_of([&stream[cut - framer.undecided()..]]));
        assert_eq!(resumed, whole, "a new framer goes on otherwise");

        let next = crate::result(&json!("next"), json!({}));
        assert_eq!(frames_of([stream, b"\n", next.as_bytes()]).last(), frames_of([next.as_bytes()]).last());

        let mended = repair::mend(stream);
        assert_eq!(repair::mend(mended.as_bytes()), mended);
        if let Ok(sound) = serde_json::from_slice::<Value>(stream) {
            assert_eq!(serde_json::from_str::<Value>(&mended).unwrap(), sound);
        }
        if stream.starts_with(b"\"") && serde_json::from_str::<IgnoredAny>(&mended).is_ok() {
            serde_json::from_str::<String>(&mended).expect("a mended string can be read");
        }

        let text = json!(String::from_utf8_lossy(stream));
        let sent = crate::request(1, "ask", json!({"n": text}));
        assert_eq!(read([sent.as_bytes()]), (vec![text], vec![]));
    });
}

/// Each of these took minutes or hours while the time was quadratic.
#[test]
fn streams_that_are_built_to_be_slow_are_read_through() {
    let reply = r#"{"id":1,"result":{"n":1}}"#;
    let unindented = format!("{{\"id\":1,\"result\":{{\"n\":1,\"list\":[\n{}0]}}}}\n", "{},\n".repeat(200_000));
    let blank_lines = format!("{{\"id\":1,{}\"result\":{{\"n\":1}}}}\n", "\n".repeat(500_000));
    let false_starts = format!("{}\n", format!(r#"{{"a":[{reply},0,"#).repeat(100_000));
    for (stream, messages) in [(unindented, 1), (blank_lines, 1), (false_starts, MAX_STARTS - 1)] {
        assert_eq!(read([stream.as_bytes()]).0, vec![json!(1); messages]);
    }
}

#[test]
fn only_brackets_outside_strings_count_towards_their_limit() {
    let feed =
        |result: String| Framer::default().feed(format!("{{\"id\":1,\"result\":{result}}}\n").as_bytes(), |_| {});
    assert_eq!(feed(format!("[{}0]", "{},".repeat(MAX_CONTAINERS))), Err(FrameTooLarge::Containers));
    assert_eq!(feed(format!(r#""\"{}""#, "{},".repeat(MAX_CONTAINERS))), Ok(()));
}
