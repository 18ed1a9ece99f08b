use std::f32::consts::TAU;

use super::*;
use crate::RATE;

const COMMANDS: [&str; 7] = ["yes", "no", "stop", "status", "approve", "deny", "undo"];

fn spoken(voice: &str, text: &str) -> Vec<u8> {
    made("a.wav", &format!("espeak-ng -v {voice} -s 150 -w raw.wav '{text}'; sox -R -v 0.7 raw.wav a.wav pad 0.2 0.3"))
}

fn hinted(hints: &[&str]) -> SpeechRequest {
    let hints = hints.iter().map(|hint| (*hint).to_owned()).collect();
    SpeechRequest { hints, ..SpeechRequest::default() }
}

fn hear(request: &SpeechRequest, recordings: &[Vec<u8>]) -> Vec<Heard> {
    let input: Vec<u8> = recordings.iter().flat_map(|recording| framed(request, recording)).collect();
    let (answers, ending) = served(&tiny(), &input);
    ending.unwrap();
    answers.into_iter().map(Result::unwrap).collect()
}

fn words(heard: &Heard) -> String {
    heard.text.to_lowercase().replace(|letter: char| letter.is_ascii_punctuation(), "")
}

#[test]
fn a_sentence_is_heard_in_its_own_language() {
    let english = spoken("en-us", "Please open the window and close the door.");
    let heard =
        hear(&hinted(&[]), &[english, spoken("de", "Guten Morgen, ich habe heute leider keine Zeit für dich.")]);
    assert_eq!(words(&heard[0]), "please open the window and close the door");
    assert!(heard[0].confidence > 0.5 && (2.0..5.0).contains(&heard[0].seconds), "{heard:?}");
    assert_eq!([&heard[0].language, &heard[1].language], ["en", "de"]);
}

#[test]
fn single_words_are_heard() {
    let said = ["yes", "stop", "status", "approve"];
    let heard = hear(&hinted(&COMMANDS), &said.map(|word| spoken("en-us", word)));
    assert_eq!(heard.iter().map(words).collect::<Vec<_>>(), said);
}

#[test]
fn hints_decide_a_spelling() {
    let recording = [spoken("en-us", "Please open the window, Catherine.")];
    for name in ["Catherine", "Kathryn"] {
        let heard = hear(&hinted(&["main.rs", name]), &recording);
        assert!(heard[0].text.contains(name), "{heard:?}");
    }
}

#[test]
fn hints_become_a_bounded_prompt_of_plain_text() {
    let mut transcriber = Transcriber::new(tiny(), Hub::from_env());
    let vocabulary = &transcriber.model(&mut |_, _, _| {}).unwrap().vocabulary;
    let prompt = |hints: &[&str]| vocabulary.prompt(&hinted(hints).hints);
    // The tokens are those that the `tokenizers` library gives.
    let hints = ["", "Kodex", &"x".repeat(5000), "Kodex", "src/main_loop2.rs", " Größe\n"];
    assert_eq!(
        prompt(&hints),
        [50361, 591, 1429, 87, 11, 262, 81, 66, 14, 49417, 62, 46623, 17, 13, 22943, 11, 45778, 11451, 13]
    );
    assert!(prompt(&[" "]).is_empty());
    assert!(!prompt(&["<|endoftext|>"]).contains(&vocabulary.end));
    let many: Vec<_> = (0..5000).map(|number| format!("file{number}.rs")).collect();
    assert!((80..=96).contains(&vocabulary.prompt(&many).len()));
}

#[test]
fn silence_and_noise_are_no_words_whatever_the_hints() {
    let synth = |effects: &str| made("a.wav", &format!("sox -R -n -r 16000 -b 16 a.wav {effects}"));
    let steady = ["whitenoise", "pinknoise", "brownnoise", "sawtooth 50", "sine 880", "sine 200-2000"];
    let mut recordings = vec![synth("trim 0 2"), wav(16_000, [0.5])];
    for sound in steady {
        recordings.push(synth(&format!("synth 2 {sound} vol 0.3")));
        recordings.push(synth(&format!("synth 0.6 {sound} vol 0.3 pad 0.5 0.5")));
    }
    recordings.push(synth("synth 0.005 whitenoise vol 0.8 pad 0.3 repeat 7"));
    let melody = [262.0, 330.0, 392.0, 523.0, 440.0, 349.0, 294.0, 262.0].into_iter().flat_map(|hertz| {
        let times = (0..RATE / 3).map(|sample| sample as f32 / RATE as f32);
        times.map(move |time| 0.3 * (-6.0 * time).exp() * (TAU * hertz * time).sin())
    });
    recordings.push(wav(16_000, melody));
    for hints in [&COMMANDS[..], &[]] {
        let heard = hear(&hinted(hints), &recordings);
        assert!(heard.iter().all(|heard| heard.text.is_empty() && heard.confidence == 0.0), "{heard:#?}");
    }
}

#[test]
fn a_long_recording_loses_no_words_at_its_cuts() {
    let said = "please open the window and close the door";
    // The second time lies across the thirtieth second, and a whole window is silent before the third.
    let line = format!(
        "espeak-ng -v en-us -s 150 -w a.wav '{said}.'; sox a.wav b.wav pad 0 26; sox a.wav c.wav pad 0 60
        sox -R b.wav c.wav a.wav -r 16000 d.wav"
    );
    let heard = hear(&hinted(&[]), &[made("d.wav", &line)]);
    assert_eq!(words(&heard[0]), [said; 3].join(" "));
}

#[test]
fn warming_loads_the_model_and_a_language_must_be_known() {
    let language = |code: &str| SpeechRequest { language: Some(code.to_owned()), ..SpeechRequest::default() };
    let (warm, word) = (SpeechRequest { warm: true, ..SpeechRequest::default() }, spoken("en-us", "yes"));
    let input = [framed(&warm, b""), framed(&language("elvish"), &word), framed(&language("en-GB"), &word)].concat();
    let (answers, _) = served(&tiny(), &input);
    assert_eq!(answers[0], Ok(Heard::default()));
    assert_eq!(answers[1].as_ref().unwrap_err().message, "the model knows no language `elvish`");
    assert_eq!(answers[2].as_ref().unwrap().language, "en");
}
