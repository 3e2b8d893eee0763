//! Fuzzes Go regex support. No pattern may panic or hang, a `\Q...\E` literal must match its own text, and replacing
//! each match with `$0` must return the input.
#![no_main]

use clustergate::internals::go::regex::{Matcher, match_texts};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (text, pattern) = input.split_once('\n').unwrap_or(("demo", input));
    _ = match_texts(pattern, [text, "DHCPSERVERdemo_Private"]);
    if let Some(matcher) =
        Matcher::new(pattern, text).ok().filter(|matcher| matcher.estimate_cost_per_byte() < 1000)
    {
        assert_eq!(matcher.replace_all("$0", |_| Ok::<_, ()>(())).as_deref(), Ok(text));
    }
    if !text.contains(r"\E") && text.len() < 1000 {
        assert_eq!(match_texts(&format!(r"^\Q{text}\E$"), [text]), Ok([true]));
    }
});
