//! Works out from the patterns how their matches can begin, whatever stands between the letters.

use regex_syntax::hir::literal::Extractor;
use regex_syntax::hir::{Class, ClassBytes, ClassBytesRange, Hir, HirKind, Repetition};

/// What the rules allow between words, besides blanks.
pub const PUNCTUATION: [u8; 5] = *b"_,\"'-";
/// The longest prefix.
pub const LONG: usize = 8;

/// Without its blanks and punctuation, every match begins with one of these.
pub fn prefixes(pattern: &Hir) -> Vec<Vec<u8>> {
    let found = Extractor::new()
        .limit_literal_len(LONG)
        .limit_total(1 << 16)
        .extract(&bare(pattern));
    match found.literals() {
        Some(literals) => literals.iter().map(|each| each.as_bytes().into()).collect(),
        None => vec![Vec::new()],
    }
}

/// The pattern for the same matches with their blanks and punctuation taken out.
fn bare(pattern: &Hir) -> Hir {
    let is_filler =
        |byte: &u8| byte.is_ascii_whitespace() || *byte == 0x0b || PUNCTUATION.contains(byte);
    match pattern.kind() {
        HirKind::Empty | HirKind::Look(_) => Hir::empty(),
        HirKind::Literal(literal) => {
            let kept: Vec<_> = literal
                .0
                .iter()
                .copied()
                .filter(|byte| !is_filler(byte))
                .collect();
            Hir::literal(kept)
        }
        HirKind::Class(class) => {
            let class = match class {
                Class::Bytes(class) => class.clone(),
                Class::Unicode(class) => class.to_byte_class().expect("patterns are ASCII"),
            };
            let mut kept = class.clone();
            let fillers = (0..128)
                .filter(is_filler)
                .map(|byte| ClassBytesRange::new(byte, byte));
            kept.difference(&ClassBytes::new(fillers));
            match kept {
                _ if kept == class => pattern.clone(),
                _ if kept.ranges().is_empty() => Hir::empty(),
                _ => Hir::alternation(vec![Hir::class(Class::Bytes(kept)), Hir::empty()]),
            }
        }
        HirKind::Repetition(repeated) => Hir::repetition(Repetition {
            sub: Box::new(bare(&repeated.sub)),
            ..*repeated
        }),
        HirKind::Capture(group) => bare(&group.sub),
        HirKind::Concat(parts) => Hir::concat(parts.iter().map(bare).collect()),
        HirKind::Alternation(parts) => Hir::alternation(parts.iter().map(bare).collect()),
    }
}
