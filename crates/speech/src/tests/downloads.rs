use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use super::*;
use crate::whisper::{FILES, Whisper};

const CONFIG: &str = r#"{"model_type": "whisper", "encoder_attention_heads": 1, "decoder_attention_heads": 1,
    "d_model": 64, "encoder_layers": 1, "decoder_layers": 1, "num_mel_bins": 80, "vocab_size": 100}"#;

fn content(path: &str) -> Vec<u8> {
    let header = br#"{"a": {"dtype": "F32", "shape": [25], "data_offsets": [0, 100]}}"#;
    match path.rsplit('/').next().unwrap() {
        "config.json" => CONFIG.into(),
        "tokenizer.json" => "{}".into(),
        _ => [&(header.len() as u64).to_le_bytes()[..], header, &[0; 100]].concat(),
    }
}

fn response(status: &str, body: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len()).as_bytes(), body]
        .concat()
}

fn whole(path: &str) -> Vec<u8> {
    response("200 OK", &content(path))
}

/// A hub on loopback, and an empty cache.
struct Mock {
    hub: Hub,
    source: Source,
    requests: Arc<Mutex<Vec<String>>>,
    _cache: tempfile::TempDir,
}

impl Mock {
    fn new(mut respond: impl FnMut(&str) -> Vec<u8> + Send + 'static) -> Self {
        let (listener, cache) = (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
        let hub =
            Hub { endpoint: format!("http://{}", listener.local_addr().unwrap()), token: None, certificates: None };
        let requests = Arc::new(Mutex::new(Vec::new()));
        let log = requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
                log.lock().unwrap().push(head.clone());
                let _ = stream.write_all(&respond(head.split(' ').nth(1).unwrap()));
            }
        });
        let source = Source { model: "some/model".to_owned(), cache: cache.path().to_owned() };
        Self { hub, source, requests, _cache: cache }
    }

    fn fetch(&self) -> Result<PathBuf, String> {
        self.hub.folder(&self.source, &mut |_, _, _| {}).map_err(|error| error.message)
    }

    fn kept(&self) -> Vec<String> {
        let entries = fs::read_dir(self.source.cache.join("some--model")).into_iter().flatten();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

#[test]
fn a_model_is_fetched_once_however_many_ask_at_the_same_time() {
    let mock = Mock::new(whole);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| mock.fetch().unwrap());
        }
    });
    let folder = mock.fetch().unwrap();
    assert_eq!(mock.requests.lock().unwrap().len(), FILES.len());
    assert!(FILES.iter().all(|file| fs::read(folder.join(file)).unwrap() == content(file)));
}

#[test]
fn progress_runs_from_nothing_to_the_whole() {
    let (mock, mut reports) = (Mock::new(whole), Vec::new());
    mock.hub.folder(&mock.source, &mut |file, done, total| reports.push((file.to_owned(), done, total))).unwrap();
    let report = |file: &str, done| (file.to_owned(), done, Some(content(file).len() as u64));
    assert_eq!(reports.first(), Some(&report("config.json", 0)));
    assert_eq!(reports.last(), Some(&report("model.safetensors", content("model.safetensors").len() as u64)));
}

#[test]
fn a_download_that_is_cut_off_leaves_nothing_and_the_next_recovers() {
    let with_no_length = [b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n", &content("model.safetensors")[..]].concat();
    for mut cut in [whole("model.safetensors"), with_no_length] {
        cut.truncate(cut.len() - 10);
        let mut cut = Some(cut);
        let mock = Mock::new(move |path| cut.take_if(|_| path.ends_with("safetensors")).unwrap_or_else(|| whole(path)));
        assert_eq!(mock.fetch().unwrap_err(), "cannot download model.safetensors of some/model: it was cut off");
        assert_eq!(mock.kept(), ["config.json", "tokenizer.json"]);
        mock.fetch().unwrap();
        assert_eq!(mock.kept(), ["config.json", "model.safetensors", "tokenizer.json"]);
    }
}

#[test]
fn the_token_goes_to_the_hub_and_not_to_where_it_redirects() {
    let storage = Mock::new(whole);
    let elsewhere = storage.hub.endpoint.replace("127.0.0.1", "localhost");
    let mut mock = Mock::new(move |path| response(&format!("302 Found\r\nlocation: {elsewhere}{path}"), b""));
    mock.hub.token = Some("secret".to_owned());
    mock.fetch().unwrap();
    assert!(mock.requests.lock().unwrap().iter().all(|head| head.contains("Bearer secret")));
    assert!(!storage.requests.lock().unwrap().concat().contains("secret"));
}

#[test]
fn a_wrong_model_is_explained() {
    let mut mock = Mock::new(|_| response("401 Unauthorized", b""));
    assert!(mock.fetch().unwrap_err().ends_with("has no model some/model, and there is no such folder"));
    for name in ["", "tiny", "../up", "a/b/c", "a/b?c", "/no/such"] {
        mock.source.model = name.to_owned();
        assert_eq!(mock.fetch().unwrap_err(), format!("`{name}` is neither a folder nor the name of a model"));
    }
    let mock = Mock::new(|_| response("200 OK", br#"{"model_type": "bert"}"#));
    assert_eq!(mock.fetch().unwrap_err(), "cannot use some/model: it is not a Whisper model");
    assert!(mock.kept().is_empty());
}

#[test]
fn a_failing_hub_is_explained() {
    let mut mock = Mock::new(|_| response("503 Busy", b""));
    let failure = "cannot download config.json of some/model: ";
    assert_eq!(mock.fetch().unwrap_err(), format!("{failure}the server answered with status 503"));
    mock.hub.endpoint = format!("http://{}", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    assert!(mock.fetch().unwrap_err().starts_with(failure));
}

#[test]
fn a_folder_must_hold_a_whole_model() {
    let mut mock = Mock::new(whole);
    let folder = mock.fetch().unwrap();
    mock.source.model = folder.display().to_string();
    assert_eq!(mock.fetch().unwrap(), folder);
    let refusal = || Whisper::load(&folder).err().unwrap().message;
    assert!(refusal().ends_with("model.safetensors: it has no encoder.conv1.weight of the shape [64, 80, 3]"));
    fs::write(folder.join("model.safetensors"), "version https://git-lfs").unwrap();
    assert!(refusal().ends_with("model.safetensors: it is cut off or damaged"));
    fs::remove_file(folder.join("tokenizer.json")).unwrap();
    assert_eq!(mock.fetch().unwrap_err(), format!("the folder {} lacks tokenizer.json", folder.display()));
}
