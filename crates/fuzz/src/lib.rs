//! Feeds a test with inputs. Under `cargo test` they are a corpus and mutations of it; under `.ci/fuzz`, libFuzzer's.
//!
//! A corpus is `corpus/NAME.txt`, with one percent-encoded input on each line. A failure prints the line to add to it.

#![allow(clippy::expect_used, clippy::panic, clippy::print_stderr, reason = "only tests run it")]

#[cfg(feature = "libfuzzer")]
mod guided;
#[cfg(not(feature = "libfuzzer"))]
mod random;

use std::panic::{AssertUnwindSafe, catch_unwind};

#[cfg(feature = "libfuzzer")]
use guided::explore;
use percent_encoding::{CONTROLS, percent_decode_str, percent_encode};
#[cfg(not(feature = "libfuzzer"))]
use random::explore;

/// Fails if `property` panics on any input.
pub fn check(name: &str, property: fn(&[u8])) {
    let path = format!("{}/corpus/{name}.txt", env!("CARGO_MANIFEST_DIR"));
    let lines = std::fs::read_to_string(path).expect("the target has a corpus");
    let corpus: Vec<Vec<u8>> = lines.lines().map(|line| percent_decode_str(line).collect()).collect();
    corpus.iter().for_each(|input| run(property, input));
    explore(&corpus, property);
}

/// Randomness that the input alone decides, so that a failure repeats.
pub fn random_of(input: &[u8]) -> fastrand::Rng {
    fastrand::Rng::with_seed(input.iter().fold(0, |seed: u64, byte| seed.wrapping_mul(31) ^ u64::from(*byte)))
}

/// The input in pieces of any length.
pub fn cut(input: &[u8]) -> Vec<&[u8]> {
    let (mut random, mut rest, mut pieces) = (random_of(input), input, vec![]);
    let longest = 1 << random.u32(..8);
    while !rest.is_empty() {
        let (piece, after) = rest.split_at(random.usize(1..=longest).min(rest.len()));
        pieces.push(piece);
        rest = after;
    }
    pieces
}

fn run(property: fn(&[u8]), input: &[u8]) {
    assert!(catch_unwind(AssertUnwindSafe(|| property(input))).is_ok(), "it fails on:\n{}", line_of(input));
}

fn line_of(input: &[u8]) -> String {
    const ESCAPED: &percent_encoding::AsciiSet = &CONTROLS.add(b'%');
    percent_encode(input, ESCAPED).to_string()
}
