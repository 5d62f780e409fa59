//! Turns a text into one byte for each character, so that an offset here is one in Python too.

use fearless_simd::{Level, dispatch, prelude::*, u8x64};

/// The bytes in one vector.
pub const BLOCK: usize = 64;
/// How much is sifted at once. It stays in the processor's cache from one pass to the next.
pub const STRETCH: usize = 1 << 11;
/// Lets the sieve read a whole stretch and a little more, wherever the text ends.
pub const PADDING: usize = STRETCH + BLOCK;

/// The blanks, weakest first. They differ only in bits that `SAME_BLANKS` clears.
const INVISIBLE: u8 = 0x00;
const WIDTHLESS: u8 = 0x20;
const SPACE: u8 = 0x80;
const LINE_END: u8 = 0xa0;
pub const SAME_BLANKS: u8 = 0x5f;
/// Neither a blank nor the start of any match.
const FOREIGN: u8 = 0x7f;

static AS_SEEN: [u8; 256] = {
    let (mut table, mut byte) = ([0; 256], 0);
    while byte < 256 {
        table[byte] = match byte as u8 {
            LINE_END => b'\n',
            SPACE => b' ',
            INVISIBLE | WIDTHLESS => b'\t',
            other => other,
        };
        byte += 1;
    }
    table
};

pub type Ranges = Vec<(char, char)>;

pub fn is_blank(folded: u8) -> bool {
    folded & SAME_BLANKS == 0
}

/// The next byte as patterns see it: a run of blanks is one line end, space or (with no width) tab.
#[inline(always)]
pub fn next_byte(folded: &[u8], at: &mut usize) -> u8 {
    let mut byte = folded[*at];
    *at += 1;
    while *at < folded.len() && is_blank(byte | folded[*at]) {
        (byte, *at) = (byte.max(folded[*at]), *at + 1);
    }
    AS_SEEN[usize::from(byte)]
}

pub struct Folded {
    /// The text, with one `FOREIGN` before it and `PADDING` of them after.
    pub padded: Vec<u8>,
    /// The offsets of invisible characters that no script needs.
    pub strays: Vec<usize>,
    /// The code point before those that are appended next.
    last: u32,
}

impl Folded {
    pub fn of_length(length: usize) -> Self {
        Self {
            padded: vec![FOREIGN; 1 + length + PADDING],
            strays: Vec::new(),
            last: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.padded.len() - 1 - PADDING
    }

    pub fn bytes(&self) -> &[u8] {
        &self.padded[1..][..self.len()]
    }
}

pub struct Folding {
    /// By code point.
    table: Vec<u8>,
    joiners: Vec<(Ranges, Ranges)>,
}

impl Folding {
    pub fn new(table: &[u8], joiners: Vec<(Ranges, Ranges)>) -> Self {
        let recoded = |&byte| match byte {
            b'\t' => WIDTHLESS,
            b' ' => SPACE,
            b'\n' => LINE_END,
            _ => byte,
        };
        let table = table.iter().map(recoded).collect();
        Self { table, joiners }
    }

    pub fn of_ascii(&self, text: &[u8]) -> Folded {
        let mut folded = Folded::of_length(text.len());
        let (blocks, rest) = text.as_chunks::<BLOCK>();
        let (whole, tail) = folded.padded[1..].split_at_mut(text.len() - rest.len());
        dispatch!(Level::new(), simd => {
            let low = u8x64::from_slice(simd, &self.table[..BLOCK]);
            let high = u8x64::from_slice(simd, &self.table[BLOCK..2 * BLOCK]);
            for (block, place) in blocks.iter().zip(whole.chunks_exact_mut(BLOCK)) {
                low.concat_swizzle_dyn(high, u8x64::from_slice(simd, block)).store_slice(place);
            }
        });
        for (&byte, place) in rest.iter().zip(tail) {
            *place = self.table[usize::from(byte)];
        }
        folded
    }

    pub fn write(&self, codes: &[u32], start: usize, folded: &mut Folded) {
        const LAST: usize = char::MAX as usize;
        let (places, table) = (
            &mut folded.padded[1 + start..][..codes.len()],
            &self.table[..=LAST],
        );
        for (&code, place) in codes.iter().zip(&mut *places) {
            *place = table[LAST.min(code as usize)]; // `min` spares a branch
        }
        let before = |at: usize| *codes[..at].last().unwrap_or(&folded.last);
        for at in memchr::memchr_iter(INVISIBLE, places) {
            if !self.joins(before(at), codes[at]) {
                folded.strays.push(start + at);
            }
        }
        folded.last = before(codes.len());
    }

    fn joins(&self, before: u32, joiner: u32) -> bool {
        let within = |ranges: &Ranges, code| {
            (ranges.iter()).any(|&(low, high)| (low as u32..=high as u32).contains(&code))
        };
        (self.joiners.iter()).any(|(these, after)| within(these, joiner) && within(after, before))
    }
}
