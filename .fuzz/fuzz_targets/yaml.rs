//! Fuzzes the YAML reader alone, which is much faster than `manifest`. It must not panic, and every span and error offset
//! must be on character boundaries of the text.
#![no_main]

use bumpalo::Bump;
use clustergate::internals::yaml::{decode_text, split_documents};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (text, arena, mut nodes) = (decode_text(bytes), Bump::new(), Vec::new());
    for chunk in split_documents(&text) {
        match chunk.parse_documents(&arena, |_| true) {
            Ok(documents) => nodes.extend(documents),
            Err(error) => assert!(text.is_char_boundary(error.offset), "{error:?}"),
        }
    }
    while let Some(node) = nodes.pop() {
        for span in [node.span, node.key_span] {
            assert!(text.get(span.start..span.end).is_some(), "{span:?}");
        }
        nodes.extend(node.children);
    }
});
