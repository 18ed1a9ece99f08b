//! Turns one thread's events into prose, images and diffs.

use std::collections::HashSet;

use segue_model::timeline::{Attachment, Body, Frame, Item, Timeline};
use segue_model::transcript::CallStatus;
use segue_model::{ContentKind, Millis, Outcome, Topic, head};

use crate::prose::Prose;
use crate::{Piece, plainly};

const PATCH_BYTES: usize = 256 << 10;
const DETAIL_BYTES: usize = 200;
const MOST_IN_A_TURN: usize = 1000;

#[derive(Default)]
pub struct Narrator {
    thread: String,
    agent: String,
    timeline: Timeline,
    message: Option<(String, Prose)>,
    sentences: u64,
    turn: Turn,
}

#[derive(Default)]
struct Turn {
    has_spoken: bool,
    /// The images and tool calls that have been passed on, since an item may come again.
    passed: HashSet<String>,
    patch: String,
}

impl Narrator {
    pub fn new(thread: String, agent: String) -> Self {
        Self { thread, agent, ..Self::default() }
    }

    /// `lines` are events, one on each. The piece that tells of a turn's end has that turn's id in the inbox.
    pub fn read(&mut self, lines: &[u8], now: Millis) -> Vec<Piece> {
        let (mut frames, mut pieces) = (vec![], vec![]);
        lines.split(|byte| *byte == b'\n').for_each(|line| self.timeline.apply_line(line, &mut frames));
        for frame in frames {
            let mut said = vec![];
            match (frame, &mut self.message) {
                (Frame::Append { id, text }, Some((own, prose))) if id == *own => prose.add(&text, &mut said),
                (Frame::Item { item }, _) => self.item(*item, now, &mut pieces),
                _ => {}
            }
            self.speak(said, now, &mut pieces);
        }
        pieces
    }

    fn speak(&mut self, sentences: Vec<String>, now: Millis, pieces: &mut Vec<Piece>) {
        for sentence in sentences {
            (self.sentences, self.turn.has_spoken) = (self.sentences + 1, true);
            pieces.push(self.prose(format!("{}-{now}-{}", self.thread, self.sentences), sentence, now));
        }
    }

    fn prose(&self, id: String, sentence: String, now: Millis) -> Piece {
        Piece::new(id, ContentKind::Prose, Some(&self.thread), [&self.agent, &sentence], now).spoken_as(sentence)
    }

    fn is_new(&mut self, id: &str) -> bool {
        self.turn.passed.len() < MOST_IN_A_TURN && self.turn.passed.insert(id.into())
    }

    fn item(&mut self, Item { id, turn, at, body, .. }: Item, now: Millis, pieces: &mut Vec<Piece>) {
        let mut said = vec![];
        let ends_message = match &body {
            Body::Context { .. } | Body::Prompt { queued: true, .. } => false,
            // One that began before the message is only being brought up to date.
            _ => self
                .message
                .as_ref()
                .is_none_or(|(own, _)| own.split('.').next().and_then(|at| at.parse().ok()) <= Some(at)),
        };
        self.message.take_if(|_| ends_message).into_iter().for_each(|(_, prose)| prose.finish(&mut said));
        self.speak(std::mem::take(&mut said), now, pieces);
        let turn = turn.unwrap_or_default();
        match body {
            Body::Started { settings } if settings.agent.is_empty() => self.turn = Turn::default(),
            Body::Started { settings } => (self.agent, self.turn) = (settings.agent, Turn::default()),
            Body::Switched { to, .. } => {
                said.push(format!("Now on {to}."));
                self.agent = to;
            }
            Body::Message { text } => self.message.insert((id, Prose::default())).1.add(&text, &mut said),
            Body::Note { topic: Topic::SignIn, text } => said.push(head(&text, DETAIL_BYTES).into()),
            Body::Attachment { attachment } => pieces.extend(self.image(attachment, now)),
            Body::Tool { attachments, patches, status, paths, .. } => {
                pieces.extend(attachments.into_iter().filter_map(|attachment| self.image(attachment, now)));
                let patches = patches.concat();
                let fits = !patches.is_empty() && self.turn.patch.len() + patches.len() <= PATCH_BYTES;
                if status == CallStatus::Completed && fits && self.is_new(&id) {
                    self.turn.patch += &patches;
                    pieces.push(self.diff(turn, &segue_model::some_of(&paths), now));
                }
            }
            Body::Ended { ending, files_changed, is_last: true } => {
                if files_changed > 0 && self.turn.patch.is_empty() {
                    pieces.push(self.diff(turn, &segue_model::count(files_changed, "file"), now));
                }
                let detail = ending.detail.as_deref().and_then(|detail| detail.lines().next()).unwrap_or_default();
                let sentence = match ending.outcome {
                    Outcome::Done if self.turn.has_spoken => String::new(),
                    Outcome::Cancelled => return,
                    outcome => format!("{} {}. {}", self.agent, plainly(outcome), head(detail, DETAIL_BYTES)),
                };
                pieces.push(self.prose(format!("{}:{turn}", self.thread), sentence.trim_end().into(), now));
            }
            _ => {}
        }
        self.speak(said, now, pieces);
    }

    fn image(&mut self, image: Attachment, now: Millis) -> Option<Piece> {
        let is_image = image.mime_type.as_deref().is_some_and(|kind| kind.starts_with("image/"));
        let path = image.path.clone().filter(|path| is_image && self.is_new(path))?;
        let words = [&*format!("An image from {}", self.agent), &image.name];
        let mut piece = Piece::new(path, ContentKind::Image, Some(&self.thread), words, now);
        piece.delivery.image = Some(image);
        Some(piece)
    }

    /// Each takes the place of the turn's last, and holds all that it did.
    fn diff(&self, turn: u32, what: &str, now: Millis) -> Piece {
        let (id, title) = (format!("diff-{}-{turn}", self.thread), format!("Changes by {}", self.agent));
        let mut piece = Piece::new(id, ContentKind::Diff, Some(&self.thread), [&title, what], now);
        piece.delivery.patch = Some(self.turn.patch.clone()).filter(|patch| !patch.is_empty());
        piece
    }
}
