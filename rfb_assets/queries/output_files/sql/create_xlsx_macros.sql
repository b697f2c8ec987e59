-- XML cannot hold control characters, so Excel encodes them as _x001B_, and escapes text that already has that form.
-- A cell holds at most 32,767 characters.
create or replace temp macro escape_xml(content) as array_to_string(list_transform(
    string_split(regexp_replace(left(content, 32767), '_(x[[:xdigit:]]{4}_)', '_x005F_\1', 'g'), ''),
    lambda glyph: case
        when glyph in ('&', '<', '>', chr(9), chr(10)) then '&#' || unicode(glyph) || ';'
        when unicode(glyph) < 32 or unicode(glyph) in (65534, 65535) then printf('_x%04X_', unicode(glyph))
        else glyph
    end
), '');

-- escape_xml is slow, so it runs only on text that needs it.
create or replace temp macro render_text_cell(column_letters, row_label, content) as case
    when content is null then null
    when
        strlen(content) > 32767 or regexp_matches(content, '[&<>\x00-\x1f\x{FFFE}\x{FFFF}]|_x')
        or prefix(content, ' ') or suffix(content, ' ')
        then concat(
            '<c r="', column_letters, row_label, '" t="inlineStr"><is><t xml:space="preserve">',
            escape_xml(content), '</t></is></c>'
        )
    else concat('<c r="', column_letters, row_label, '" t="inlineStr"><is><t>', content, '</t></is></c>')
end
