//! From the encoder's features and the tokens so far to the odds of the next token.

use candle_core::Tensor;
use rayon::prelude::*;

use super::layers::{Compact, Dense, Norm};
use super::weights::Weights;
use super::{Config, Context, HEAD, TEXT_POSITIONS, Token, kernels};

pub struct Decoder {
    embedding: Compact,
    positions: Vec<f32>,
    blocks: Vec<Block>,
    norm: Norm,
    width: usize,
}

struct Block {
    to_text: Attention,
    text_key: Compact,
    text_value: Compact,
    to_sound: Attention,
    sound_key: Dense,
    sound_value: Dense,
    feed_norm: Norm,
    widen: Compact,
    narrow: Compact,
}

struct Attention {
    norm: Norm,
    query: Compact,
    output: Compact,
}

/// The keys and values that one block attends to, laid out so that both of a head's sums run along rows.
pub struct Memory {
    /// A row for each column of the keys, with `room` places.
    keys: Vec<f32>,
    /// For each head, `room` rows.
    values: Vec<f32>,
    /// Those of the [`Context`], or none for text.
    boosts: Vec<f32>,
    room: usize,
    len: usize,
}

/// What is kept of the tokens so far.
pub struct Past {
    memories: Vec<Memory>,
    len: usize,
}

impl Decoder {
    pub fn load(weights: &Weights, config: &Config) -> Result<Self, String> {
        let width = config.d_model;
        let blocks = (0..config.decoder_layers).map(|at| Block::load(weights, &format!("decoder.layers.{at}"), width));
        Ok(Self {
            embedding: Compact::load(weights, "decoder.embed_tokens", [config.vocab_size, width])?,
            positions: weights.values("decoder.embed_positions.weight", &[TEXT_POSITIONS, width])?,
            blocks: blocks.collect::<Result<_, _>>()?,
            norm: Norm::load(weights, "decoder.layer_norm", width)?,
            width,
        })
    }

    pub fn memorize(&self, features: &Tensor, context: &Context) -> candle_core::Result<Vec<Memory>> {
        let memory = |block: &Block| {
            let mut memory = Memory { boosts: context.boosts.clone(), ..Memory::new(features.dim(0)?, self.width) };
            memory.extend(&block.sound_key.apply(features)?, &block.sound_value.apply(features)?);
            Ok(memory)
        };
        self.blocks.iter().map(memory).collect()
    }

    /// With room for so many tokens, which must not be over [`TEXT_POSITIONS`].
    pub fn start(&self, room: usize) -> Past {
        Past { memories: self.blocks.iter().map(|_| Memory::new(room, self.width)).collect(), len: 0 }
    }

    /// The logits of what follows `tokens`.
    pub fn advance(&self, sound: &[Memory], past: &mut Past, tokens: &[Token]) -> Vec<f32> {
        let mut rows: Vec<f32> = tokens.iter().flat_map(|token| self.embedding.row(*token)).collect();
        kernels::add(&mut rows, &self.positions[past.len * self.width..]);
        for ((block, sound), text) in self.blocks.iter().zip(sound).zip(&mut past.memories) {
            let input = block.to_text.norm.apply(&rows);
            text.extend(&block.text_key.apply(&input), &block.text_value.apply(&input));
            kernels::add(&mut rows, &block.to_text.apply(&input, text, |row| past.len + row + 1));

            let input = block.to_sound.norm.apply(&rows);
            kernels::add(&mut rows, &block.to_sound.apply(&input, sound, |_| sound.len));

            let mut wide = block.widen.apply(&block.feed_norm.apply(&rows));
            kernels::gelu(&mut wide);
            kernels::add(&mut rows, &block.narrow.apply(&wide));
        }
        past.len += tokens.len();
        self.embedding.apply(&self.norm.apply(&rows[rows.len() - self.width..]))
    }
}

impl Past {
    pub fn rewind(&mut self, len: usize) {
        self.len = len;
        self.memories.iter_mut().for_each(|memory| memory.len = len);
    }
}

impl Block {
    fn load(weights: &Weights, name: &str, width: usize) -> Result<Self, String> {
        let square = [width, width];
        let compact = |part: &str, shape| Compact::load(weights, &format!("{name}.{part}"), shape);
        let dense = |part: &str| Dense::load(weights, &format!("{name}.{part}"), &square);
        let norm = |part: &str| Norm::load(weights, &format!("{name}.{part}"), width);
        let attention = |part: &str| -> Result<_, String> {
            Ok(Attention {
                norm: norm(&format!("{part}_layer_norm"))?,
                query: compact(&format!("{part}.q_proj"), square)?,
                output: compact(&format!("{part}.out_proj"), square)?,
            })
        };
        Ok(Self {
            to_text: attention("self_attn")?,
            text_key: compact("self_attn.k_proj", square)?,
            text_value: compact("self_attn.v_proj", square)?,
            to_sound: attention("encoder_attn")?,
            sound_key: dense("encoder_attn.k_proj")?,
            sound_value: dense("encoder_attn.v_proj")?,
            feed_norm: norm("final_layer_norm")?,
            widen: compact("fc1", [4 * width, width])?,
            narrow: compact("fc2", [width, 4 * width])?,
        })
    }
}

impl Attention {
    /// `visible` says how much of the memory each row may see.
    fn apply(&self, rows: &[f32], memory: &Memory, visible: impl Fn(usize) -> usize + Sync) -> Vec<f32> {
        let heads = memory.width() / HEAD;
        let mut attended = self.query.apply(rows);
        let queries = attended.par_chunks_mut(HEAD).enumerate();
        queries.for_each(|(index, query)| memory.attend(index % heads, visible(index / heads), query));
        self.output.apply(&attended)
    }
}

impl Memory {
    fn new(room: usize, width: usize) -> Self {
        let room = room.next_multiple_of(HEAD);
        Self { keys: vec![0.0; room * width], values: vec![0.0; room * width], boosts: Vec::new(), room, len: 0 }
    }

    fn width(&self) -> usize {
        self.keys.len() / self.room
    }

    fn extend(&mut self, keys: &[f32], values: &[f32]) {
        let (width, room) = (self.width(), self.room);
        for (column, row) in self.keys.chunks_mut(room).enumerate() {
            for (place, key) in row[self.len..].iter_mut().zip(keys.chunks_exact(width)) {
                *place = key[column];
            }
        }
        for value in values.chunks_exact(width) {
            for (head, part) in value.chunks_exact(HEAD).enumerate() {
                self.values[(head * room + self.len) * HEAD..][..HEAD].copy_from_slice(part);
            }
            self.len += 1;
        }
    }

    /// Replaces a head's query with its answer.
    fn attend(&self, head: usize, visible: usize, query: &mut [f32]) {
        let start = head * HEAD * self.room;
        let mut scores = vec![0.0; visible.next_multiple_of(HEAD)];
        kernels::weighted_sum(query, &self.keys[start..], self.room, &mut scores);
        scores.truncate(visible);
        kernels::add(&mut scores, &self.boosts);
        kernels::softmax(&mut scores, (HEAD as f32).sqrt().recip());
        kernels::weighted_sum(&scores, &self.values[start..], HEAD, query);
    }
}
