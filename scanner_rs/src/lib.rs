//! The fast engine behind `hermesctl.scanner`, which reads the rules and hands them over.
//! `hermesctl/scanner/fallback.py` offers the same in Python.

mod engine;
mod folding;
mod prefixes;
mod sieve;
mod text;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use folding::{Folded, Folding};
use text::Text;

/// Takes a `hermesctl.scanner.rules.Rules`.
#[pyclass(frozen)]
struct Engine {
    folding: Folding,
    engine: engine::Engine,
}

#[pymethods]
impl Engine {
    #[new]
    fn new(rules: &Bound<'_, PyAny>) -> PyResult<Self> {
        let patterns: Vec<String> = rules.getattr("patterns")?.extract()?;
        let openings = rules.getattr("openings")?.cast_into::<PyDict>()?;
        let openings: Vec<String> = openings.keys().extract()?;
        let engine = engine::Engine::new(&patterns, &openings, rules.getattr("reach")?.extract()?);
        Ok(Self {
            engine: engine.map_err(|error| PyValueError::new_err(error.to_string()))?,
            folding: Folding::new(
                rules.getattr("folding")?.extract()?,
                rules.getattr("joiners")?.extract()?,
            ),
        })
    }

    /// Each match's offset in characters and its rule's number, in order.
    fn hits(&self, py: Python<'_>, text: &Text) -> PyResult<Vec<(usize, usize)>> {
        if let Some(ascii) = text::ascii(text)? {
            return Ok(py.detach(|| self.engine.hits(&self.folding.of_ascii(ascii))));
        }
        let mut folded = Folded::of_length(text.code_point_len()?);
        text::in_pieces(text, |start, codes| {
            self.folding.write(codes, start, &mut folded)
        })?;
        Ok(py.detach(|| self.engine.hits(&folded)))
    }
}

/// About four ASCII characters to a token. Other scripts take more, much as they do bytes.
#[pyfunction]
fn estimate_tokens(text: &Text) -> PyResult<usize> {
    let mut extra_bytes = 0;
    if text::ascii(text)?.is_none() {
        let extra = |&code: &u32| char::from_u32(code).map_or(0, |each| each.len_utf8() - 1);
        text::in_pieces(text, |_, codes| {
            extra_bytes += codes.iter().map(extra).sum::<usize>()
        })?;
    }
    Ok((text.code_point_len()? + 3 * extra_bytes / 2).div_ceil(4))
}

/// At most `limit` characters: 70% of that from the head, 20% from the tail, and a note.
#[pyfunction]
fn truncate<'py>(text: &Text<'py>, limit: isize) -> PyResult<Bound<'py, PyAny>> {
    let (length, limit) = (text.code_point_len()?, limit.max(0) as usize);
    if length <= limit {
        return Ok(text.clone().into_any());
    }
    let (head, tail) = (limit * 7 / 10, limit * 2 / 10);
    let note = format!(
        "\n[… {} characters left out …]\n",
        grouped(length - head - tail)
    );
    let fits = |note: &&str| note.chars().count() <= limit - head - tail;
    let fitting = [&note, "…"].into_iter().find(fits).unwrap_or_default();
    (text::slice(text, 0, head)?.add(fitting)?).add(text::slice(text, length - tail, length)?)
}

fn grouped(number: usize) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}

#[pymodule]
fn scanner_rs(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(estimate_tokens, module)?)?;
    module.add_function(wrap_pyfunction!(truncate, module)?)?;
    module.add_class::<Engine>()
}
