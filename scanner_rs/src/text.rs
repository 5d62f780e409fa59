//! A Python string by code points, which spares making its UTF-8 and allows for lone surrogates.

use pyo3::ffi::PyUnicode_AsUCS4;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PySlice, PyString};

/// Small enough to stay in the processor's cache.
const PIECE: usize = 1 << 12;

pub type Text<'py> = Bound<'py, PyString>;

/// The string's own memory, if it is all ASCII. Python knows that without looking.
pub fn ascii<'a>(text: &'a Text) -> PyResult<Option<&'a [u8]>> {
    let is_ascii = text.call_method0(intern!(text.py(), "isascii"))?;
    (is_ascii.is_truthy()?)
        .then(|| text.to_str().map(str::as_bytes))
        .transpose()
}

pub fn slice<'py>(text: &Text<'py>, start: usize, end: usize) -> PyResult<Text<'py>> {
    let range = PySlice::new(text.py(), start as isize, end as isize, 1);
    Ok(text.get_item(range)?.cast_into()?)
}

/// Hands over the code points, a piece at a time, each with its offset.
pub fn in_pieces(text: &Text, mut take: impl FnMut(usize, &[u32])) -> PyResult<()> {
    let length = text.code_point_len()?;
    let mut codes = vec![0; length.min(PIECE)];
    for start in (0..length).step_by(PIECE) {
        let piece = match length {
            ..=PIECE => text.clone(),
            _ => slice(text, start, start + PIECE)?,
        };
        let room = codes.len() as isize;
        // SAFETY: Python checks that `piece` is a string which fits into `room`, or else fails.
        // PyO3 has no safe call for this under abi3, and `encode` takes five times as long.
        if unsafe { PyUnicode_AsUCS4(piece.as_ptr(), codes.as_mut_ptr(), room, 0) }.is_null() {
            return Err(PyErr::fetch(text.py()));
        }
        take(start, &codes[..PIECE.min(length - start)]);
    }
    Ok(())
}
