//! The names of the functions that Kubernetes declares for the CEL rules of a schema, up to 1.37.

/// The functions and macros that are called without a namespace, by library.
const FUNCTION_NAMES: [&str; 11] = [
    // CEL's standard library.
    "bool bytes contains double duration dyn endsWith int matches size startsWith string timestamp type uint",
    "getDate getDayOfMonth getDayOfWeek getDayOfYear getFullYear getHours getMilliseconds getMinutes getMonth getSeconds",
    // Macros.
    "all exists existsOne exists_one filter has map sortBy transformList transformMap transformMapEntry",
    // Optional values.
    "first hasValue last optFlatMap optMap or orValue unwrapOpt value",
    // Strings, regular expressions and named formats.
    "charAt find findAll format indexOf join lastIndexOf lowerAscii replace split substring trim upperAscii validate",
    // Lists.
    "distinct flatten includes isSorted max min reverse slice sort sum",
    // URLs.
    "getEscapedPath getHost getHostname getPort getQuery getScheme isURL url",
    // Quantities and semantic versions.
    "add asApproximateFloat asInteger compareTo isGreaterThan isInteger isLessThan isQuantity quantity sign sub",
    "isSemver major minor patch semver",
    // IP addresses and CIDR blocks.
    "family ip isCanonical isGlobalUnicast isIP isLinkLocalMulticast isLinkLocalUnicast isLoopback isUnspecified",
    "cidr containsCIDR containsIP isCIDR masked prefixLength",
];

/// Returns true if `name` is a declared function or an operator.
pub fn is_function_declared(name: &str) -> bool {
    !name.starts_with(|first: char| first.is_ascii_alphabetic())
        || FUNCTION_NAMES.iter().flat_map(|names| names.split(' ')).any(|declared| declared == name)
}
