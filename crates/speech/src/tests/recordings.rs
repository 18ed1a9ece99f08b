use std::io::Cursor;

use super::*;
use crate::{MAX_SECONDS, RATE, recording, transcribe_file};

fn decode(bytes: &[u8]) -> Result<Vec<f32>, String> {
    recording::decode(|| Ok(Cursor::new(bytes))).map_err(|error| error.message)
}

fn tone(name: &str, options: &str) -> Vec<u8> {
    made(name, &format!("sox -R -n {options} {name} synth 1 sine 440 vol 0.5"))
}

fn assert_is_tone(name: &str, bytes: &[u8]) {
    let samples = decode(bytes).unwrap_or_else(|error| panic!("{name}: {error}"));
    assert!(samples.len().abs_diff(RATE) < RATE / 5, "{name} has {} samples", samples.len());
    let half_second = &samples[RATE / 4..][..RATE / 2];
    let cycles = half_second.windows(2).filter(|pair| pair[0] < 0.0 && pair[1] >= 0.0).count();
    let peak = half_second.iter().copied().fold(0.0, f32::max);
    assert!(cycles.abs_diff(220) <= 1 && (peak - 0.5).abs() < 0.1, "{name} has {cycles} cycles up to {peak}");
}

#[test]
fn every_format_and_rate_gives_the_same_sound() {
    for (name, options) in [
        ("plain.wav", "-r 16000 -b 16"),
        ("phone.wav", "-r 8000 -e u-law"),
        ("odd.wav", "-r 11025 -b 8"),
        ("studio.wav", "-r 96000 -c 6 -b 24"),
        ("float.wav", "-r 48000 -c 2 -e float"),
        ("disc.flac", "-r 44100 -c 2 -b 16"),
        ("vorbis.ogg", "-r 22050"),
    ] {
        assert_is_tone(name, &tone(name, options));
    }
    assert_is_tone("tone.mp3", include_bytes!("sounds/tone.mp3"));
    assert_is_tone("tone.m4a", include_bytes!("sounds/tone.m4a"));
}

#[test]
fn opus_is_refused_by_name() {
    for bytes in [&include_bytes!("sounds/tone.opus")[..], include_bytes!("sounds/tone.webm")] {
        assert_eq!(decode(bytes).unwrap_err(), "the recording is in Opus, which is not supported");
    }
}

#[test]
fn empty_and_corrupt_recordings_are_explained() {
    assert_eq!(decode(b"").unwrap_err(), "the recording is empty");
    assert_eq!(decode(&wav(16_000, [])).unwrap_err(), "the recording is empty");
    assert_eq!(decode(b"not a sound").unwrap_err(), "the recording is damaged, or in an unknown format");
    assert_eq!(decode(&wav(16_000, [0.0])[..30]).unwrap_err(), "the recording is damaged, or in an unknown format");
    assert_eq!(decode(&wav(7, [0.0; 9])).unwrap_err(), "the recording is damaged: it claims a sample rate of 7 Hz");
}

#[test]
fn damage_anywhere_gives_sound_or_a_message() {
    let mut random = fastrand::Rng::with_seed(1);
    let made = ["a.wav", "a.flac", "a.ogg"].map(|name| tone(name, "-r 16000 -b 16"));
    let kept = [&include_bytes!("sounds/tone.mp3")[..], include_bytes!("sounds/tone.m4a")].map(<[u8]>::to_vec);
    for whole in made.iter().chain(&kept) {
        for round in 0..12 {
            let mut bytes = whole.clone();
            for reach in [60, whole.len()] {
                bytes[random.usize(..reach)] = random.u8(..);
            }
            bytes.truncate(if round % 3 == 0 { random.usize(..whole.len()) } else { whole.len() });
            match decode(&bytes) {
                Ok(samples) => assert!(samples.iter().all(|sample| sample.is_finite())),
                Err(message) => assert!(message.starts_with("the recording"), "{message}"),
            }
        }
    }
}

#[test]
fn the_length_is_that_of_the_sound_whatever_the_header_says() {
    let too_long = "the recording is longer than the limit of 30 minutes";
    assert_eq!(decode(&wav(1000, vec![0.0; (MAX_SECONDS as usize + 5) * 1000])).unwrap_err(), too_long);

    let mut understated = made("a.flac", "sox -D -r 1000 -n -b 16 a.flac trim 0 2:00:00");
    understated[22..26].copy_from_slice(&1000_u32.to_be_bytes());
    assert_eq!(decode(&understated).unwrap_err(), too_long);

    let streamed = made("a.wav", "sox -n -r 16000 -b 16 -t wav - synth 1 sine 440 vol 0.5 | cat > a.wav");
    assert_is_tone("streamed", &streamed);
}

#[test]
fn a_file_is_judged_before_the_model() {
    let folder = tempfile::tempdir().unwrap();
    let source = Source { model: "no model".to_owned(), cache: folder.path().join("models") };
    let message = |file: &Path| transcribe_file(&source, file, &[], None, &mut |_, _, _| {}).unwrap_err().message;
    let file = folder.path().join("a.wav");
    assert!(message(&file).contains("No such file"));
    assert!(message(folder.path()).ends_with("it is not a regular file"));
    std::fs::write(&file, "").unwrap();
    assert_eq!(message(&file), "the recording is empty");
}

#[test]
fn the_server_outlives_a_bad_recording_but_not_a_broken_stream() {
    let request = SpeechRequest::default();
    let cut = framed(&request, &[0; 100]);
    let input = [&framed(&request, b"junk"), &framed(&request, b""), &cut[..cut.len() - 60]].concat();
    let (answers, ending) = served(&tiny(), &input);
    let messages: Vec<_> = answers.into_iter().map(|answer| answer.unwrap_err().message).collect();
    let cut_off = "the recording was cut off after 40 of 100 bytes";
    assert_eq!(messages, ["the recording is damaged, or in an unknown format", "the recording is empty", cut_off]);
    assert_eq!(ending.unwrap_err().message, cut_off);
    assert!(served(&tiny(), b"hello\n").1.is_err());
}
