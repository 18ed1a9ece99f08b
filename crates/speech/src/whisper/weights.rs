//! Reads a safetensors file one tensor at a time, since candle's own ways hold it whole or need `unsafe`.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use candle_core::{DType, Device, Tensor};
use serde::Deserialize;

const MAX_HEADER_BYTES: u64 = 16 << 20;

pub struct Weights {
    file: File,
    start: u64,
    entries: HashMap<String, Entry>,
}

/// The defaults are for the one entry that is not a tensor.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: (u64, u64),
}

impl Weights {
    pub fn open(path: &Path) -> Result<Self, String> {
        let file = File::open(path).map_err(|error| error.to_string())?;
        Self::whole(file).ok_or_else(|| "it is cut off or damaged".to_owned())
    }

    fn whole(file: File) -> Option<Self> {
        let mut length = [0; 8];
        file.read_exact_at(&mut length, 0).ok()?;
        let length = Some(u64::from_le_bytes(length)).filter(|length| *length <= MAX_HEADER_BYTES)?;
        let mut header = vec![0; length as usize];
        file.read_exact_at(&mut header, 8).ok()?;
        let entries: HashMap<String, Entry> = serde_json::from_slice(&header).ok()?;
        let (start, end) = (8 + length, entries.values().map(|entry| entry.data_offsets.1).max()?);
        (start.checked_add(end)? == file.metadata().ok()?.len()).then_some(Self { file, start, entries })
    }

    pub fn tensor(&self, name: &str, shape: &[usize]) -> Result<Tensor, String> {
        let entry = self.entries.get(&format!("model.{name}")).filter(|entry| entry.shape == shape);
        let entry = entry.ok_or_else(|| format!("it has no {name} of the shape {shape:?}"))?;
        let dtype = match entry.dtype.as_str() {
            "F32" => DType::F32,
            "F16" => DType::F16,
            "BF16" => DType::BF16,
            other => return Err(format!("its numbers are {other}, and not F32, F16 or BF16")),
        };
        let (from, to) = entry.data_offsets;
        let length = shape.iter().product::<usize>() * dtype.size_in_bytes();
        if to.checked_sub(from) != Some(length as u64) {
            return Err(format!("its {name} has the wrong length"));
        }
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, self.start + from).map_err(|error| error.to_string())?;
        let tensor = Tensor::from_raw_buffer(&bytes, dtype, shape, &Device::Cpu);
        tensor.and_then(|tensor| tensor.to_dtype(DType::F32)).map_err(|error| error.to_string())
    }

    pub fn values(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, String> {
        values(&self.tensor(name, shape)?).map_err(|error| error.to_string())
    }

    /// Zeros if the layer has none, as those for keys do not.
    pub fn bias(&self, layer: &str, outputs: usize) -> Result<Vec<f32>, String> {
        let name = format!("{layer}.bias");
        let present = self.entries.contains_key(&format!("model.{name}"));
        if present { self.values(&name, &[outputs]) } else { Ok(vec![0.0; outputs]) }
    }
}

pub fn values(tensor: &Tensor) -> candle_core::Result<Vec<f32>> {
    tensor.flatten_all()?.to_vec1()
}
