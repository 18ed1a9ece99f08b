//! From a spectrogram to a row of features for each position of the context.

use candle_core::{CpuStorage, InplaceOp1, Layout, Tensor};
use rayon::prelude::*;

use super::layers::{Dense, Norm, ROWS_PER_TASK, matrix};
use super::weights::Weights;
use super::{Config, Context, HEAD, SOUND_POSITIONS, kernels};

pub struct Encoder {
    convolutions: [Dense; 2],
    positions: Vec<f32>,
    blocks: Vec<Block>,
    norm: Norm,
    bins: usize,
    width: usize,
}

struct Block {
    attention_norm: Norm,
    query: Dense,
    key: Dense,
    value: Dense,
    output: Dense,
    feed_norm: Norm,
    widen: Dense,
    narrow: Dense,
}

impl Encoder {
    pub fn load(weights: &Weights, config: &Config) -> Result<Self, String> {
        let (width, bins) = (config.d_model, config.num_mel_bins);
        let blocks = (0..config.encoder_layers).map(|at| Block::load(weights, &format!("encoder.layers.{at}"), width));
        Ok(Self {
            convolutions: [
                Dense::load(weights, "encoder.conv1", &[width, bins, 3])?,
                Dense::load(weights, "encoder.conv2", &[width, width, 3])?,
            ],
            positions: weights.values("encoder.embed_positions.weight", &[SOUND_POSITIONS, width])?,
            blocks: blocks.collect::<Result<_, _>>()?,
            norm: Norm::load(weights, "encoder.layer_norm", width)?,
            bins,
            width,
        })
    }

    pub fn encode(&self, spectrogram: &[f32], context: &Context) -> candle_core::Result<Tensor> {
        let [first, second] = &self.convolutions;
        let rows = gelu(first.apply(&neighbours(spectrogram, self.bins, 1)?)?);
        let mut rows = gelu(second.apply(&neighbours(&rows, self.width, 2)?)?);
        for (row, position) in rows.chunks_mut(self.width).zip(&context.positions) {
            kernels::add(row, &self.positions[position * self.width..]);
        }
        for block in &self.blocks {
            block.apply(&mut rows, self.width, context)?;
        }
        matrix(self.norm.apply(&rows), self.width)
    }
}

impl Block {
    fn load(weights: &Weights, name: &str, width: usize) -> Result<Self, String> {
        let dense = |part: &str, shape: [usize; 2]| Dense::load(weights, &format!("{name}.{part}"), &shape);
        let norm = |part: &str| Norm::load(weights, &format!("{name}.{part}"), width);
        Ok(Self {
            attention_norm: norm("self_attn_layer_norm")?,
            query: dense("self_attn.q_proj", [width, width])?,
            key: dense("self_attn.k_proj", [width, width])?,
            value: dense("self_attn.v_proj", [width, width])?,
            output: dense("self_attn.out_proj", [width, width])?,
            feed_norm: norm("final_layer_norm")?,
            widen: dense("fc1", [4 * width, width])?,
            narrow: dense("fc2", [width, 4 * width])?,
        })
    }

    fn apply(&self, rows: &mut [f32], width: usize, context: &Context) -> candle_core::Result<()> {
        let input = matrix(self.attention_norm.apply(rows), width)?;
        let project = |layer: &Dense| matrix(layer.apply(&input)?, width);
        let (queries, keys, values) = (project(&self.query)?, project(&self.key)?, project(&self.value)?);
        // One head at a time, so that its scores stay in the processor's cache.
        let heads = (0..width).step_by(HEAD).map(|start| {
            let scores = queries.narrow(1, start, HEAD)?.matmul(&keys.narrow(1, start, HEAD)?.t()?)?;
            scores.inplace_op1(&Softmax(context))?;
            scores.matmul(&values.narrow(1, start, HEAD)?)
        });
        let attended = Tensor::cat(&heads.collect::<Result<Vec<_>, _>>()?, 1)?;
        kernels::add(rows, &self.output.apply(&attended)?);

        let wide = gelu(self.widen.apply(&matrix(self.feed_norm.apply(rows), width)?)?);
        kernels::add(rows, &self.narrow.apply(&matrix(wide, 4 * width)?)?);
        Ok(())
    }
}

/// Every `stride`th row interleaved with the two beside it, which makes a convolution a product.
fn neighbours(rows: &[f32], width: usize, stride: usize) -> candle_core::Result<Tensor> {
    let silence = vec![0.0; width];
    let row = |index: Option<usize>| index.and_then(|index| rows.chunks_exact(width).nth(index)).unwrap_or(&silence);
    let mut output = Vec::with_capacity(3 * rows.len() / stride);
    for index in (0..rows.len() / width).step_by(stride) {
        let (before, own, after) = (row(index.checked_sub(1)), row(Some(index)), row(Some(index + 1)));
        output.extend((0..width).flat_map(|column| [before[column], own[column], after[column]]));
    }
    matrix(output, 3 * width)
}

fn gelu(mut values: Vec<f32>) -> Vec<f32> {
    values.par_chunks_mut(1 << 14).for_each(kernels::gelu);
    values
}

/// Turns each row of a new matrix of scores into weights.
struct Softmax<'a>(&'a Context);

impl InplaceOp1 for Softmax<'_> {
    fn name(&self) -> &'static str {
        "softmax"
    }

    fn cpu_fwd(&self, storage: &mut CpuStorage, layout: &Layout) -> candle_core::Result<()> {
        let CpuStorage::F32(scores) = storage else { candle_core::bail!("scores must be f32") };
        let rows = scores.par_chunks_mut(layout.dim(1)?).with_min_len(ROWS_PER_TASK);
        rows.for_each(|row| {
            kernels::add(row, &self.0.boosts);
            kernels::softmax(row, (HEAD as f32).sqrt().recip());
        });
        Ok(())
    }
}
