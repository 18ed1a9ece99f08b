//! From a recording in any common format to the samples that Whisper takes.

use std::fmt::Display;
use std::io::ErrorKind;
use std::panic::{AssertUnwindSafe, catch_unwind};

use segue_model::{Error, Result};
use symphonia::core::codecs::audio::well_known::CODEC_ID_OPUS;
use symphonia::core::codecs::audio::{AudioDecoder, AudioDecoderOptions};
use symphonia::core::errors::Error as MediaError;
use symphonia::core::formats::probe::Hint;
use symphonia::core::formats::{FormatReader, Track, TrackType};
use symphonia::core::io::{MediaSource, MediaSourceStream};
use symphonia::core::packet::Packet;

use crate::resample::Resampler;
use crate::{MAX_SECONDS, RATE};

const FORMATS: &str = "Segue reads WAV, FLAC, MP3, Ogg Vorbis and AAC (.m4a)";

/// Mono, at [`RATE`]. The recording is opened twice: first to measure it, which is far quicker than decoding.
pub fn decode<S: MediaSource>(open: impl Fn() -> Result<S>) -> Result<Vec<f32>> {
    let decode = || {
        Packets::of(open()?)?.check_length()?;
        Packets::of(open()?)?.samples()
    };
    // The decoders assert things that a damaged file can make untrue.
    catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|_| Err(damaged("it cannot be decoded")))
}

struct Packets<'a> {
    reader: Box<dyn FormatReader + 'a>,
    track: Track,
}

impl<'a> Packets<'a> {
    fn of(source: impl MediaSource + 'a) -> Result<Self> {
        if source.byte_len() == Some(0) {
            return Err(empty());
        }
        let stream = MediaSourceStream::new(Box::new(source), Default::default());
        let reader =
            symphonia::default::get_probe().probe(&Hint::new(), stream, Default::default(), Default::default());
        let reader =
            reader.map_err(|_| Error::usage("the recording is damaged, or in an unknown format").hint(FORMATS))?;
        let track = reader.default_track(TrackType::Audio).cloned();
        Ok(Self { track: track.ok_or_else(|| Error::usage("the recording has no sound track").hint(FORMATS))?, reader })
    }

    fn next(&mut self) -> Result<Option<Packet>> {
        loop {
            match self.reader.next_packet() {
                Ok(Some(packet)) if packet.track_id != self.track.id => {}
                Ok(packet) => return Ok(packet),
                // A recorder that streams cannot know the length, and writes a huge one in the header.
                Err(MediaError::IoError(error)) if error.kind() == ErrorKind::UnexpectedEof => return Ok(None),
                Err(MediaError::ResetRequired) => return Err(damaged("it is several recordings in a row")),
                Err(error) => return Err(damaged(error)),
            }
        }
    }

    /// Goes by the packets that are there, since a header may claim any length.
    fn check_length(mut self) -> Result<()> {
        let Some(time_base) = self.track.time_base else { return Ok(()) };
        let mut seconds = 0.0;
        while let Some(packet) = self.next()? {
            seconds += time_base.calc_duration_saturating(packet.dur).as_secs_f64();
            if seconds > f64::from(MAX_SECONDS + 1) {
                return Err(too_long());
            }
        }
        Ok(())
    }

    fn decoder(&self) -> Result<Box<dyn AudioDecoder>> {
        let unknown = || Error::usage("the recording's codec is not supported").hint(FORMATS);
        let codec = self.track.codec_params.as_ref().and_then(|codec| codec.audio()).ok_or_else(unknown)?;
        if codec.codec == CODEC_ID_OPUS {
            let hint = "convert it first, as with `ffmpeg -i FILE recording.wav`";
            return Err(Error::usage("the recording is in Opus, which is not supported").hint(hint));
        }
        let decoder = symphonia::default::get_codecs().make_audio_decoder(codec, &AudioDecoderOptions::default());
        decoder.map_err(|_| unknown())
    }

    fn samples(mut self) -> Result<Vec<f32>> {
        let mut decoder = self.decoder()?;
        let (mut resampler, mut interleaved) = (None, Vec::<f32>::new());
        let (mut good, mut bad) = (0_u64, 0_u64);
        while let Some(packet) = self.next()? {
            let Ok(sound) = decoder.decode(&packet) else {
                bad += 1;
                continue;
            };
            good += 1;
            let resampler = match &mut resampler {
                Some(resampler) => resampler,
                None => resampler.insert(Resampler::new(sound.spec().rate())?),
            };
            sound.copy_to_vec_interleaved(&mut interleaved);
            resampler.push(interleaved.chunks_exact(sound.num_planes().max(1)).map(mix))?;
            if resampler.len() > (MAX_SECONDS as usize + 1) * RATE {
                return Err(too_long());
            }
        }
        // A stray bad packet costs a few milliseconds of sound. Many would cost words, unnoticed.
        if bad * 10 > good {
            return Err(damaged(format!("{bad} of its {} packets cannot be decoded", good + bad)));
        }
        let samples = resampler.map(Resampler::finish).transpose()?;
        samples.filter(|samples| !samples.is_empty()).ok_or_else(empty)
    }
}

fn mix(channels: &[f32]) -> f32 {
    let mean = channels.iter().sum::<f32>() / channels.len() as f32;
    if mean.is_finite() { mean.clamp(-1.0, 1.0) } else { 0.0 }
}

fn empty() -> Error {
    Error::usage("the recording is empty")
}

fn damaged(cause: impl Display) -> Error {
    Error::usage(format!("the recording is damaged: {cause}"))
}

fn too_long() -> Error {
    Error::usage(format!("the recording is longer than the limit of {} minutes", MAX_SECONDS / 60))
        .hint("cut it into shorter ones")
}
