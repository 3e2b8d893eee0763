//! Parses and compiles a pattern within the size limits.

use regex_automata::nfa::thompson;
use regex_automata::nfa::thompson::pikevm::PikeVM;
use regex_syntax::hir::Hir;

use super::limits::{Error, MAX_COMPILED_BYTES, MAX_PATTERN_BYTES, TOO_LARGE_ERROR};
use super::parser::{self, GroupNames};

/// Parses `pattern` for texts that consist of `alphabet`.
pub fn parse_pattern(
    pattern: &str,
    alphabet: impl Iterator<Item = char>,
    group_names: Option<&mut GroupNames>,
) -> Result<Hir, Error> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err("the pattern is longer than clustergate's limit of 16 KiB");
    }
    parser::parse_to_hir(pattern, alphabet, group_names)
}

/// Compiles `hir` to a PikeVM. It has the lowest construction cost, which dominates for a few short texts.
pub fn compile_pike_vm(hir: &Hir) -> Result<PikeVM, Error> {
    let config = thompson::Config::new().nfa_size_limit(Some(MAX_COMPILED_BYTES));
    let nfa = thompson::Compiler::new().configure(config).build_from_hir(hir).map_err(|_| TOO_LARGE_ERROR)?;
    PikeVM::new_from_nfa(nfa).map_err(|_| TOO_LARGE_ERROR)
}
