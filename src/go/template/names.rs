//! The checks that Go makes at parse time: function names, `$variable` scopes, `break` and `continue` outside
//! `range`, the stages of a pipeline, and octal numbers.

use gotmpl::parse::{BranchNode, Expr, ListNode, Node, PipeNode};

use super::dialect::Dialect;
use super::error::{RenderError, fail_with_message};
use super::functions;
use crate::engine::Quoted;

/// The Go built-ins and hermetic Sprig 3.3 functions that Cluster API provides and clustergate does not implement.
const UNSUPPORTED_FUNCTIONS: &str = "abbrev abbrevboth add1 add1f addf adler32sum ago all any atoi b32dec b32enc base bcrypt \
    biggest buildCustomCert call camelcase cat ceil chunk clean compact concat decryptAES deepCopy deepEqual \
    derivePassword dig dir divf duration durationRound encryptAES ext float64 floor fromJson genCA genCAWithKey \
    genPrivateKey genSelfSignedCert genSelfSignedCertWithKey genSignedCert genSignedCertWithKey get hello html \
    htpasswd initial initials int64 isAbs js kebabcase kindIs kindOf last max maxf merge mergeOverwrite min minf \
    mod mulf mustAppend mustChunk mustCompact mustDateModify mustDeepCopy mustFirst mustFromJson mustHas \
    mustInitial mustLast mustMerge mustMergeOverwrite mustPrepend mustPush mustRegexFind mustRegexFindAll \
    mustRegexMatch mustRegexReplaceAll mustRegexReplaceAllLiteral mustRegexSplit mustRest mustReverse mustSlice \
    mustToDate mustToJson mustToPrettyJson mustToRawJson mustUniq mustWithout must_date_modify nospace \
    osBase osClean osDir osExt osIsAbs pick pluck plural prepend push randInt regexFind regexFindAll \
    regexQuoteMeta regexReplaceAllLiteral regexSplit repeat rest reverse round seq set sha1sum sha512sum shuffle \
    slice snakecase split splitn subf substr swapcase title toDate toDecimal toPrettyJson toRawJson toStrings \
    trimAll trimall tuple typeIs typeIsLike typeOf uniq unixEpoch unset until untilStep untitle urlJoin urlParse \
    urlquery values without wrap wrapWith";

const BUILTIN_FUNCTIONS: [&str; 19] = [
    "and", "call", "eq", "ge", "gt", "html", "index", "js", "le", "len", "lt", "ne", "not", "or", "print",
    "printf", "println", "slice", "urlquery",
];

/// The functions that Argo CD provides in addition to those, and that clustergate does not implement.
const UNSUPPORTED_ARGO_FUNCTIONS: &str = "date dateInZone dateModify date_in_zone date_modify htmlDate htmlDateInZone \
    now randAlpha randAlphaNum randAscii randBytes randNumeric uuidv4";

/// Validates `body`, which was parsed from `source`.
pub fn validate_names(body: &ListNode, source: &str, dialect: Dialect) -> Result<(), RenderError> {
    NameValidator { source, variables: vec!["$"], is_in_range: false, dialect }.visit_list(body)
}

struct NameValidator<'t> {
    source: &'t str,
    variables: Vec<&'t str>,
    is_in_range: bool,
    dialect: Dialect,
}

impl<'t> NameValidator<'t> {
    fn visit_list(&mut self, list: &'t ListNode) -> Result<(), RenderError> {
        list.nodes.iter().try_for_each(|node| match node {
            Node::List(list) => self.visit_list(list),
            Node::Action(action) => self.visit_pipeline(&action.pipe),
            Node::If(branch) | Node::With(branch) => self.visit_branch(branch, self.is_in_range),
            Node::Range(branch) => self.visit_branch(branch, true),
            Node::Template(call) => call.pipe.iter().try_for_each(|pipe| self.visit_pipeline(pipe)),
            Node::Break(_) | Node::Continue(_) if !self.is_in_range => {
                fail_with_message("{{ break }} or {{ continue }} is outside {{ range }}")
            }
            Node::Text(_) | Node::Define(_) | Node::Break(_) | Node::Continue(_) => Ok(()),
        })
    }

    fn visit_branch(&mut self, branch: &'t BranchNode, is_in_range: bool) -> Result<(), RenderError> {
        let (outer_variable_count, was_in_range) = (self.variables.len(), self.is_in_range);
        self.visit_pipeline(&branch.pipe)?;
        self.is_in_range = is_in_range;
        self.visit_list(&branch.body)?;
        self.is_in_range = was_in_range;
        branch.else_body.iter().try_for_each(|body| self.visit_list(body))?;
        self.variables.truncate(outer_variable_count);
        Ok(())
    }

    fn visit_pipeline(&mut self, pipe: &'t PipeNode) -> Result<(), RenderError> {
        self.variables.extend(pipe.decl.iter().map(|name| name.as_str()));
        let mut later_stages = pipe.commands.iter().skip(1).filter_map(|command| command.args.first());
        if later_stages.any(|first| {
            matches!(
                first,
                Expr::Bool(..) | Expr::Dot(_) | Expr::Nil(_) | Expr::Number(..) | Expr::String(..)
            )
        }) {
            return fail_with_message(
                "a | is followed by a constant or a dot; it must be followed by a function",
            );
        }
        pipe.commands
            .iter()
            .flat_map(|command| &command.args)
            .try_for_each(|operand| self.visit_operand(operand))
    }

    fn visit_operand(&mut self, operand: &'t Expr) -> Result<(), RenderError> {
        match operand {
            Expr::Pipe(_, pipe) => self.visit_pipeline(pipe),
            Expr::Number(position, _) => {
                validate_number(self.source.get(position.offset..).unwrap_or_default())
            }
            Expr::Chain(_, inner, _) => self.visit_operand(inner),
            Expr::Variable(_, name, _) if !self.variables.contains(&name.as_str()) => {
                fail_with_message(format!("the variable {} is not defined", Quoted::from_text(name)))
            }
            Expr::Identifier(_, name)
                if self.dialect == Dialect::Builtin && !BUILTIN_FUNCTIONS.contains(&name.as_str())
                    || self.dialect.is_argo() && !is_function(name, self.dialect) =>
            {
                fail_with_message(format!("the function {} is not defined", Quoted::from_text(name)))
            }
            Expr::Identifier(_, name) if !is_function(name, self.dialect) => fail_with_message(format!(
                "the function {} is not defined; Cluster API provides only Go's built-in and Sprig's hermetic functions",
                Quoted::from_text(name)
            )),
            _ => Ok(()),
        }
    }
}

/// Validates the number at the start of `source`. An integer with a leading zero is octal.
fn validate_number(source: &str) -> Result<(), RenderError> {
    let mut words =
        source.trim_start_matches(['+', '-']).split(|c: char| !c.is_ascii_alphanumeric() && c != '.');
    match words.next().filter(|number| number.bytes().all(|byte| byte.is_ascii_digit())) {
        Some(number) if number.starts_with('0') && number.contains(['8', '9']) => {
            fail_with_message(format!("{number} is not an octal number; remove its leading zero"))
        }
        _ => Ok(()),
    }
}

fn is_function(name: &str, dialect: Dialect) -> bool {
    let is_listed = |names: &str| names.split(' ').any(|listed_name| listed_name == name);
    matches!(name, "and" | "or")
        || functions::find_function(name, dialect).is_some()
        || is_listed(UNSUPPORTED_FUNCTIONS)
        || dialect.is_argo() && (name == "tpl" || is_listed(UNSUPPORTED_ARGO_FUNCTIONS))
}
