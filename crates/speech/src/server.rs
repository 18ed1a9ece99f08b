//! The speech process's side of its pipes.

use std::io::{self, BufRead, Cursor, Read, Write};

use segue_model::{Error, Heard, Result, SpeechReply, SpeechRequest};

use crate::transcriber::Transcriber;
use crate::{Progress, recording};

const MAX_LINE_BYTES: u64 = 1 << 20;
const MAX_RECORDING_BYTES: usize = 256 << 20;

pub fn serve(mut transcriber: Transcriber, mut input: impl BufRead, mut output: impl Write) -> Result<()> {
    loop {
        let (request, recording) = match receive(&mut input) {
            Ok(Some(received)) => received,
            Ok(None) => return Ok(()),
            // Nothing tells where the next request begins.
            Err(error) => return send(&mut output, &SpeechReply::Failed { error: error.clone() }).and(Err(error)),
        };
        // A caller that has left is noticed at the answer, and the download still serves the next one.
        let mut progress = |file: &str, done, total| {
            let _ = send(&mut output, &SpeechReply::Downloading { file: file.to_owned(), done, total });
        };
        let heard = answer(&mut transcriber, &request, &recording, &mut progress);
        send(&mut output, &heard.map_or_else(|error| SpeechReply::Failed { error }, SpeechReply::Heard))?;
    }
}

/// A recording that is too large is read and dropped.
fn receive(input: &mut impl BufRead) -> Result<Option<(SpeechRequest, Vec<u8>)>> {
    let unreadable = |error: io::Error| Error::internal(format!("cannot read a request: {error}"));
    let mut line = Vec::new();
    if input.take(MAX_LINE_BYTES).read_until(b'\n', &mut line).map_err(unreadable)? == 0 {
        return Ok(None);
    }
    let request: SpeechRequest = serde_json::from_slice(&line)?;
    let (mut body, mut recording) = (input.take(request.bytes as u64), Vec::new());
    let sink: &mut dyn Write = if request.bytes > MAX_RECORDING_BYTES { &mut io::sink() } else { &mut recording };
    let received = io::copy(&mut body, sink).map_err(unreadable)?;
    if received < request.bytes as u64 {
        return Err(Error::usage(format!("the recording was cut off after {received} of {} bytes", request.bytes)));
    }
    Ok(Some((request, recording)))
}

fn answer(transcriber: &mut Transcriber, request: &SpeechRequest, bytes: &[u8], progress: Progress) -> Result<Heard> {
    if request.warm && request.bytes == 0 {
        return transcriber.model(progress).map(|_| Heard::default());
    }
    if request.bytes > MAX_RECORDING_BYTES {
        return Err(Error::usage(format!("the recording is over the limit of {} MiB", MAX_RECORDING_BYTES >> 20)));
    }
    let samples = recording::decode(|| Ok(Cursor::new(bytes)))?;
    transcriber.transcribe(&samples, &request.hints, &request.phrases, request.language.as_deref(), progress)
}

fn send(output: &mut impl Write, reply: &SpeechReply) -> Result<()> {
    let line = serde_json::to_string(reply)? + "\n";
    let sent = output.write_all(line.as_bytes()).and_then(|()| output.flush());
    sent.map_err(|error| Error::internal(format!("cannot answer: {error}")))
}
