"""Ordinary HTML mail, built as templates build it: nested tables, inline styles and a few conditional rules."""

_START = """<!doctype html><html><head><meta charset="utf-8"><title>Weekly report</title><style>
body { margin: 0 } a { color: #3869d4 } td, p { font-family: Helvetica, Arial, sans-serif } .story p { margin: 0 }
@media (max-width: 600px) { .story { width: 100% !important } }
@media (prefers-color-scheme: dark) { body, .story { background: #222 !important } h2, p { color: #fff !important } }
</style></head><body style="background-color: #f2f4f6">
<div style="display: none; max-height: 0; overflow: hidden">All green this week.</div>
<table role="presentation" width="100%" cellpadding="0" cellspacing="0">
"""
_STORY = """<tr><td align="center" style="padding: 12px 0; word-break: break-word; font-size: 16px">
  <table class="story" role="presentation" width="570" cellpadding="0" cellspacing="0" bgcolor="#ffffff"
         style="width: 570px; margin: 0 auto; border: 1px solid #eaeaec; border-radius: 4px">
    <tr><td style="padding: 24px; font-family: Helvetica, Arial, sans-serif; font-size: 16px">
      <img src="https://acme.example/charts/{0}.png" width="520" height="120" alt="Chart {0}" style="display: block">
      <h2 style="margin: 12px 0; color: #333333; font-size: 20px; font-weight: bold">Project {0}</h2>
      <p style="color: #51545e; font-size: 16px; line-height: 1.6">The work is <b>on time</b>, and the team expects
        to finish the next stage before the end of the month. Nothing is needed from you.</p>
      <a href="https://acme.example/projects/{0}" style="display: inline-block; padding: 10px 18px; color: #ffffff;
        background-color: #3869d4; border-radius: 3px; text-decoration: none">Read more</a>
    </td></tr>
  </table>
</td></tr>
"""
_END = "</table></body></html>"


def newsletter(size):
    """Of just under `size` characters. No two stories are the same."""
    count = (size - len(_START + _END)) // len(_STORY.format("00000"))
    return _START + "".join(_STORY.format(f"{number:05}") for number in range(count)) + _END
